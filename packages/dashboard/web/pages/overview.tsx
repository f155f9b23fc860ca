import type { JSX } from 'preact';
import type { QueueStats, Reply } from '../data/api.js';
import { compact, jobCount, sum } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { History, Sparkline } from '../parts/charts.js';
import {
  Await,
  Card,
  type Choice,
  Choices,
  Empty,
  Header,
  type PageProps,
  Table,
} from '../parts/layout.js';
import { PauseButton } from '../parts/pause.js';
import {
  COUNTED,
  jobsLink,
  Lag,
  QueueStatus,
  QueueTiles,
  StatusNote,
} from '../parts/queue-summary.js';
import { QueueLink } from '../parts/values.js';

const NUMBERS = ['#Ready', '#Running', '#Scheduled', '#Blocked', '#Dead', '#Lag'];
const COLUMNS = ['Queue', 'Status', 'Completed in 5 min', ...NUMBERS, ''];
const ORDERS = [undefined, 'lag', 'ready', 'dead'] as const;
const NO_ACTIVITY = Array<number>(30).fill(0);

const NO_QUEUES = (
  <Empty icon="overview" title="No queues yet">
    A queue appears once it has a handler or a job.
  </Empty>
);

export function Overview({ route, queues }: PageProps): JSX.Element {
  const activity = useRead('activity', {}, 5000).data;
  const activityOf = new Map(activity?.map((one) => [one.queue, one]));
  const isIdle = (stats: QueueStats): boolean =>
    !stats.paused &&
    !activityOf.has(stats.queue) &&
    COUNTED.every((state) => jobCount([stats], state) === '0');
  const sort = ORDERS.find((one) => one === route.params.sort);
  const weightOf = (stats: QueueStats): number =>
    sort === 'lag' ? stats.lagMs : sort ? stats[sort] : Number(!isIdle(stats));
  const orders = ORDERS.map((one): Choice => [
    `by ${one ?? 'name'}`,
    link('overview', { ...route.params, sort: one }),
    one === sort,
  ]);
  return (
    <>
      <Header title="Overview" />
      <Await read={queues}>{(all) => <QueueTiles queues={all} />}</Await>
      <History route={route} />
      {queues.data && (
        <Card title="Queues" aside={<Choices label="Order" choices={orders} />}>
          <Table columns={COLUMNS} empty={NO_QUEUES}>
            {queues.data
              .toSorted((a, b) => weightOf(b) - weightOf(a))
              .map((stats) => (
                <Row key={stats.queue} stats={stats} activity={activityOf.get(stats.queue)} />
              ))}
          </Table>
        </Card>
      )}
    </>
  );
}

function Row(props: { stats: QueueStats; activity?: Reply<'activity'>[number] }): JSX.Element {
  const { stats, activity: { completed = NO_ACTIVITY, failed = 0 } = {} } = props;
  return (
    <tr>
      <td>
        <QueueLink queue={stats.queue} />
      </td>
      <td>
        <QueueStatus stats={stats} />
        <StatusNote stats={stats} />
      </td>
      <td>
        <div class="activity">
          <Sparkline values={completed} />
          {compact(sum(completed, Number))}
          {failed > 0 && <small class="muted">{compact(failed)} failed</small>}
        </div>
      </td>
      {COUNTED.map((state) => (
        <td class="number">
          {stats[state] === 0 ? (
            <span class="faint">0</span>
          ) : (
            <a href={jobsLink(state, stats.queue)} class={state === 'dead' ? 'bad' : undefined}>
              {jobCount([stats], state)}
            </a>
          )}
        </td>
      ))}
      <td class="number">
        <Lag ms={stats.lagMs} />
      </td>
      <td class="number">
        <PauseButton queue={stats.queue} stamp={stats.stamp} paused={stats.paused} />
      </td>
    </tr>
  );
}
