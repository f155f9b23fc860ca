import type { JSX } from 'preact';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { History } from '../parts/history.js';
import { Await, Header } from '../parts/layout.js';
import { PauseButton } from '../parts/pause.js';
import { PolicyCards } from '../parts/policy.js';
import { QueueStatus, QueueTiles } from '../parts/queue-summary.js';
import { Time } from '../parts/values.js';
import type { PageProps } from './page.js';

export function Queue({ route, queues }: PageProps): JSX.Element {
  const { queue = '' } = route.params;
  const policy = useRead('policy', { queue }, 5000);
  const stats = queues.data?.find((one) => one.queue === queue);
  const until = policy.data?.pausedUntil;
  const resumes = until && (
    <>
      Resumes <Time at={until} />
    </>
  );
  return (
    <>
      <Header title={queue} badge={stats && <QueueStatus stats={stats} />} about={resumes}>
        <a class="button" href={link('jobs', { queue })}>
          Browse jobs
        </a>
        {policy.data && <PauseButton queue={queue} paused={policy.data.paused} />}
      </Header>
      <Await read={queues}>
        {() => <QueueTiles queues={stats ? [stats] : []} queue={queue} />}
      </Await>
      <History route={route} />
      <Await read={policy}>{(data) => <PolicyCards queue={queue} policy={data} />}</Await>
    </>
  );
}
