import type { JSX } from 'preact';
import type { QueueStats, Reply } from '../data/api.js';
import { compact, jobCount } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Action, change, Dialog, type Report } from '../parts/action.js';
import { Await, Card, Empty, Header, type PageProps, Table } from '../parts/layout.js';
import { jobsLink, Lag, QueueStatus, StatusNote } from '../parts/queue-summary.js';
import { Name, Pill, QueueLink, Time } from '../parts/values.js';

const COLUMNS = ['Topic', 'Subscriber', 'Status', '#Backlog', '#Lag', '#Dead', '#Subscribed', ''];

const NONE = (
  <Empty icon="topics" title="No subscriptions">
    Add one with @JobSubscription.
  </Empty>
);

export function Topics({ queues }: PageProps): JSX.Element {
  const subscriptions = useRead('subscriptions', {}, 5000);
  const listeners = useRead('deathListeners', {}, 5000).data ?? [];
  const statsOf = (name: string): QueueStats | undefined =>
    queues.data?.find(({ queue }) => queue === name);
  return (
    <>
      <Header title="Topics" about="Each subscriber’s backlog is all that waits in its queue." />
      <Await read={subscriptions}>
        {(all) => (
          <Card>
            <Table columns={COLUMNS} empty={NONE}>
              {all.map((one) => (
                <Row key={`${one.topic} ${one.queue}`} {...one} stats={statsOf(one.queue)} />
              ))}
            </Table>
          </Card>
        )}
      </Await>
      {listeners.length > 0 && (
        <Card title="@OnJobDead methods">
          <Table columns={['Deaths in', ...COLUMNS.slice(1)]}>
            {listeners.map((one) => (
              <Row key={one.queue} {...one} topic={one.deathsOf} stats={statsOf(one.queue)} />
            ))}
          </Table>
        </Card>
      )}
    </>
  );
}

type RowProps = Partial<Reply<'subscriptions'>[number] & Reply<'deathListeners'>[number]> & {
  topic: string;
  queue: string;
  stats?: QueueStats;
};

function Row(props: RowProps): JSX.Element {
  const { topic, queue, deathsOf, live, paused, backlog = 0, createdAt, stats } = props;
  const remove = (): Promise<Report> =>
    change(
      deathsOf ? 'removeOnJobDead' : 'unsubscribe',
      { queue, topic },
      `Removed ${queue} from ${topic}.`,
    );
  const ask = (
    <Dialog
      title={`Remove ${queue} from ${topic}?`}
      confirm="Remove it"
      isDangerous
      onConfirm={remove}
    >
      <p class="notice">
        It gets no job for any {deathsOf ? 'death' : 'event'} from now on, until its service starts
        again. Do this only if that is gone for good. The jobs that wait in it stay.
      </p>
    </Dialog>
  );
  return (
    <tr>
      <td>
        <Name text={topic} />
      </td>
      <td>
        <QueueLink queue={queue} />
      </td>
      <td>
        {!live && <Pill tone="critical">no worker</Pill>}{' '}
        {!live && (paused ?? stats?.paused) && <Pill tone="warning">paused</Pill>}
        {live && stats && <QueueStatus stats={stats} />}
        {stats && <StatusNote stats={stats} />}
      </td>
      <td class="number">
        <a href={link('jobs', { queue, state: 'waiting' })}>
          {stats ? jobCount([stats], 'ready', 'scheduled', 'blocked') : compact(backlog)}
        </a>
      </td>
      <td class="number">{stats && <Lag ms={stats.lagMs} />}</td>
      <td class="number">
        {stats && (
          <a href={jobsLink('dead', queue)} class={stats.dead ? 'bad' : 'faint'}>
            {jobCount([stats], 'dead')}
          </a>
        )}
      </td>
      <td class="number muted">
        <Time at={createdAt ?? null} />
      </td>
      <td class="number">
        {!live && (
          <Action kind="danger" dialog={ask}>
            Remove
          </Action>
        )}
      </td>
    </tr>
  );
}
