import type { JSX } from 'preact';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { BusiestGroups, Kinds } from '../parts/backlog.js';
import { History } from '../parts/history.js';
import { Await, Card, Empty, Header } from '../parts/layout.js';
import { PauseButton } from '../parts/pause.js';
import { PolicyCards } from '../parts/policy.js';
import { heldOf, orphansOf, QueueStatus, QueueTiles } from '../parts/queue-summary.js';
import { Time } from '../parts/values.js';
import type { PageProps } from './page.js';

export function Queue({ route, queues }: PageProps): JSX.Element {
  const { queue = '' } = route.params;
  const policy = useRead('policy', { queue }, 5000);
  const stats = queues.data?.find((one) => one.queue === queue);
  const busiest = useRead('groups', { queue }, 5000).data;
  const orphans = stats && orphansOf(stats);
  const until = policy.data?.pausedUntil;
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
        {stats && policy.data && <PauseButton queue={queue} paused={policy.data.paused} />}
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
      {busiest && policy.data && (
        <BusiestGroups queue={queue} policy={policy.data} busiest={busiest} />
      )}
      <Await read={policy}>{(data) => <PolicyCards queue={queue} policy={data} />}</Await>
    </>
  );
}
