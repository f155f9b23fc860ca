import type { JSX } from 'preact';
import type { QueueStats, Reply } from '../data/api.js';
import { compact, jobCount } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Await, Card, Empty, Header, Table } from '../parts/layout.js';
import { jobsLink, Lag, QueueStatus, StatusNote } from '../parts/queue-summary.js';
import { Pill, QueueLink, Time } from '../parts/values.js';
import type { PageProps } from './page.js';

const COLUMNS = ['Topic', 'Subscriber', 'Status', '#Backlog', '#Lag', '#Dead', '#Subscribed'];

export function Topics({ queues }: PageProps): JSX.Element {
  const subscriptions = useRead('subscriptions', {}, 5000);
  return (
    <>
      <Header title="Topics" about="Each subscriber’s backlog is all that waits in its queue." />
      <Await read={subscriptions}>
        {(all) => (
          <Card>
            {all.length === 0 ? (
              <Empty icon="topics" title="No subscriptions">
                Add one with @JobSubscription.
              </Empty>
            ) : (
              <Table columns={COLUMNS}>
                {all.map((one) => (
                  <Row
                    key={`${one.topic} ${one.queue}`}
                    {...one}
                    stats={queues.data?.find(({ queue }) => queue === one.queue)}
                  />
                ))}
              </Table>
            )}
          </Card>
        )}
      </Await>
    </>
  );
}

function Row(props: Reply<'subscriptions'>[number] & { stats?: QueueStats }): JSX.Element {
  const { topic, queue, live, backlog, createdAt, stats } = props;
  return (
    <tr>
      <td>
        <span class="name" title={topic}>
          {topic}
        </span>
      </td>
      <td>
        <QueueLink queue={queue} />
      </td>
      <td>
        {!live && <Pill tone="critical">no worker</Pill>}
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
        <Time at={createdAt} />
      </td>
    </tr>
  );
}
