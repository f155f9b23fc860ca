import type { JSX } from 'preact';
import { type Reply, write } from '../data/api.js';
import { count, dateTime, exactDuration } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Action, change, Dialog, type Report, withObstacle } from '../parts/action.js';
import { Await, Card, Empty, Header, type PageProps, Search, Table } from '../parts/layout.js';
import { Name, Pill, QueueCell, Time } from '../parts/values.js';

const COLUMNS = ['Name', 'Queue', 'Ticks', 'Payload', 'Last tick', 'Next tick', ''];

export function Schedules({ route }: PageProps): JSX.Element {
  // `earlier` has the starts of the pages between the first and this one, a line each.
  const { text, after: start, earlier = '' } = route.params;
  const starts = earlier.split('\n').filter(Boolean);
  const list = useRead('schedules', { after: start, text }, 5000);
  const isStopped = useRead('processes', {}, 5000).data?.length === 0;
  const after = list.data?.after;
  const none = (
    <Empty
      icon="schedules"
      title={text ? `No schedules match${after ? ' so far' : ''}` : 'No schedules'}
    >
      Add one with @JobSchedule or ScheduleService.upsert.
    </Empty>
  );
  const turn = (label: string, after: string | undefined, before: unknown[]): JSX.Element => (
    <a class="button" href={link('schedules', { text, after, earlier: before.join('\n') })}>
      {label}
    </a>
  );
  return (
    <>
      <Header title="Schedules" about="Each tick enqueues one job for the whole cluster." />
      <Search page="schedules" text={text} placeholder="Search by name, queue or group" />
      <Await read={list}>
        {({ schedules, resting }) => (
          <Card>
            <Table columns={COLUMNS} empty={none}>
              {schedules.map((schedule) => (
                <Row key={schedule.name} schedule={schedule} isStopped={isStopped} />
              ))}
              {resting.map((schedule) => (
                <Row key={schedule.name} schedule={schedule} isStopped />
              ))}
            </Table>
          </Card>
        )}
      </Await>
      <div class="actions">
        {start && turn('Previous page', starts.at(-1), starts.slice(0, -1))}
        {after && turn('Next page', after, [...starts, start])}
      </div>
    </>
  );
}

type Resting = Reply<'schedules'>['resting'][number];
type Listed = Reply<'schedules'>['schedules'][number];

interface RowProps {
  /** One that no live process declares has only some of the fields. */
  schedule: Omit<Resting, 'lastRunAt'> &
    Partial<Omit<Listed, 'lastRunAt'>> & { lastRunAt: string | number | null };
  isStopped: boolean;
}

function Row(props: RowProps): JSX.Element {
  const { schedule } = props;
  const { name, declared = true, cron, timeZone, payload, startAt, endAt, limit } = schedule;
  const notes = [
    cron && timeZone,
    startAt && `from ${dateTime(new Date(startAt), timeZone)}`,
    endAt && `until ${dateTime(new Date(endAt), timeZone)}`,
    limit && `${count(schedule.runsLeft!)} of ${count(limit)} left`,
  ];
  return (
    <tr>
      <td>
        <Name text={name} />
        <small class="muted">{declared ? 'declared in code' : 'made at run time'}</small>
      </td>
      <QueueCell {...schedule} />
      <td>
        <code>{cron ?? `every ${exactDuration(schedule.every!)}`}</code>
        {notes.map((note) => note && <small class="moment muted">{note}</small>)}
      </td>
      <td class="wide">
        <code class="clip" title={payload}>
          {payload}
        </code>
      </td>
      <td>
        <Time at={schedule.lastRunAt} />
      </td>
      <td>{nextTick(props)}</td>
      <td>{controls(props)}</td>
    </tr>
  );
}

function nextTick({ schedule, isStopped }: RowProps): JSX.Element {
  const { ended, paused, declared = true, error, nextRunAt = null, timeZone } = schedule;
  if (ended) return <span class="muted">ended</span>;
  if (paused) return <Pill tone="warning">paused</Pill>;
  const whyStopped = declared ? 'no live process declares it' : 'no process is running';
  const note = isStopped ? whyStopped : nextRunAt && dateTime(new Date(nextRunAt), timeZone);
  return (
    <>
      {isStopped && <Pill tone="critical">not firing</Pill>}
      {!isStopped && (error ? <span class="bad message">{error}</span> : <Time at={nextRunAt} />)}
      <small class="moment muted">{note}</small>
    </>
  );
}

function controls({ schedule, isStopped }: RowProps): JSX.Element {
  const { name, stamp, queue, paused, ended } = schedule;
  const run = async (): Promise<Report> => {
    const { id, duplicate } = await write('runSchedule', { name, stamp });
    return !duplicate
      ? withObstacle(`Enqueued job ${id} in ${queue}.`, schedule)
      : { warning: `Nothing was enqueued: job ${id} has not ended, and ${name} skips overlaps.` };
  };
  const ask = (
    <Dialog title={`Run ${name} now?`} confirm="Enqueue job" onConfirm={run}>
      <p class="muted">This enqueues one job in {queue}. The schedule’s ticks do not move.</p>
    </Dialog>
  );
  const toggle = async (): Promise<Report> => {
    if (!paused) return change('pauseSchedule', { name, stamp }, `Paused ${name}.`);
    const done = await change('resumeSchedule', { name, stamp }, `Resumed ${name}.`);
    if (isStopped && typeof done === 'string')
      return { warning: `${done} But it fires only once its app runs.` };
    return withObstacle(done, schedule);
  };
  return (
    <div class="actions">
      <Action dialog={ask}>Run now</Action>
      {(paused || !ended) && (
        <Action kind={paused && 'primary'} run={toggle}>
          {paused ? 'Resume' : 'Pause'}
        </Action>
      )}
    </div>
  );
}
