import type { ComponentChildren, JSX } from 'preact';
import { compact, count, sum } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { History } from '../parts/charts.js';
import { Await, Card, Empty, Header, type PageProps, Table } from '../parts/layout.js';
import { PolicyCards } from '../parts/limits.js';
import { PauseButton } from '../parts/pause.js';
import { heldOf, Lag, orphansOf, QueueStatus, QueueTiles } from '../parts/queue-summary.js';
import { Time } from '../parts/values.js';

export function Queue({ route, queues }: PageProps): JSX.Element {
  const { queue = '', text: group } = route.params;
  const policy = useRead('policy', { queue, group }, 5000);
  const stats = queues.data?.find((one) => one.queue === queue);
  const orphans = stats && orphansOf(stats);
  const { stamp, paused = false, pausedUntil: until } = policy.data ?? {};
  const resumes = until && (
    <>
      Resumes <Time at={until} />
    </>
  );
  if (queues.data && !queues.error && !stats) {
    return (
      <>
        <Header title={queue} />
        <Card>
          <Empty icon="overview" title="There is no such queue">
            It has no handler, no rules, and no unfinished or dead jobs.{' '}
            <a href={link('jobs', { queue })}>Look for finished jobs</a>
          </Empty>
        </Card>
      </>
    );
  }
  return (
    <>
      <Header title={queue} badge={stats && <QueueStatus stats={stats} />} about={resumes}>
        <a class="button" href={link('jobs', { queue })}>
          Browse jobs
        </a>
        {stats && stamp && <PauseButton queue={queue} stamp={stamp} paused={paused} />}
      </Header>
      {orphans && <p class="notice">{orphans}. Any live process puts such jobs back.</p>}
      {stats && heldOf(stats) && (
        <p class="notice">
          Held: {heldOf(stats)}.{' '}
          <a href={link('jobs', { queue, state: 'held' })}>List the held jobs</a>
        </p>
      )}
      {stats?.whyBehind && <p class="notice">Its jobs wait because {stats.whyBehind}.</p>}
      <Await read={queues}>
        {() => <QueueTiles queues={stats ? [stats] : []} queue={queue} />}
      </Await>
      <History route={route} />
      <Kinds queue={queue} />
      <BusiestGroups queue={queue} />
      <Await read={policy}>
        {(data) => <PolicyCards queue={queue} sought={group} policy={data} />}
      </Await>
    </>
  );
}

function BusiestGroups({ queue }: { queue: string }): ComponentChildren {
  const busiest = useRead('groups', { queue }, 5000).data;
  if (!busiest?.groups.length) return null;
  const doubt = busiest.hasEveryLag
    ? 'counts are estimated'
    : 'from a sample: another group may have waited longer';
  return (
    <Card title="Busiest and most delayed groups" aside={busiest.isSampled && doubt}>
      <Table columns={['Group', '#Ready', '#Lag', '']}>
        {busiest.groups.map(({ group, ready, lagMs, stamp, paused }) => (
          <tr key={group}>
            <td class="wide">
              <a class="name" title={group} href={link('jobs', { queue, group, state: 'ready' })}>
                {group}
              </a>
            </td>
            <td class="number">{busiest.isSampled ? `~${compact(ready)}` : count(ready)}</td>
            <td class="number">
              <Lag ms={lagMs} />
            </td>
            <td class="number">
              <PauseButton queue={queue} group={group} stamp={stamp} paused={paused} />
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

function Kinds({ queue }: { queue: string }): ComponentChildren {
  const { owners = [], cursor } = useRead('kinds', { queue }, 10_000).data ?? {};
  const kinds = [...new Set(owners.flatMap(({ kind }) => kind ?? []))].sort();
  const note = cursor && `of the first ${count(sum(owners, (one) => one.count))}`;
  return (
    kinds.length > 0 && (
      <Card title="Unfinished jobs by kind" aside={note}>
        <div class="chips card-note">
          {kinds.map((kind) => (
            <a key={kind} href={link('jobs', { queue, kind, state: 'unfinished' })}>
              {kind} <b>{count(sum(owners, (one) => (one.kind === kind ? one.count : 0)))}</b>
            </a>
          ))}
        </div>
      </Card>
    )
  );
}
