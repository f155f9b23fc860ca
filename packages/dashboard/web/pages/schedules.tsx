import type { JSX } from 'preact';
import { type Reply, write } from '../data/api.js';
import { count, dateTime, exactDuration } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { Action, change, report, withObstacle } from '../parts/action.js';
import { Await, Card, Empty, Header, Search, Table } from '../parts/layout.js';
import { Dialog, openDialog, type Report } from '../parts/overlays.js';
import { Clipped, Pill, QueueLink, Time } from '../parts/values.js';
import type { PageProps } from './page.js';

export function Schedules({ route }: PageProps): JSX.Element {
  // `earlier` has the starts of the pages between the first and this one, a line each.
  const { text, after: start, earlier = '' } = route.params;
  const starts = earlier.split('\n').filter(Boolean);
  const list = useRead('schedules', { after: start, text }, 5000);
  const isStopped = useRead('processes', {}, 5000).data?.length === 0;
  const after = list.data?.after;
  return (
    <>
      <Header title="Schedules" about="Each tick enqueues one job for the whole cluster." />
      <Search page="schedules" text={text} placeholder="Search by name, queue or group" />
      <Await read={list}>
        {({ schedules, resting }) => (
          <Card>
            {schedules.length + resting.length === 0 ? (
              <Empty
                icon="schedules"
                title={text ? `No schedules match${after ? ' so far' : ''}` : 'No schedules'}
              >
                Add one with @JobSchedule or ScheduleService.upsert.
              </Empty>
            ) : (
              <Table columns={['Name', 'Queue', 'Ticks', 'Payload', 'Last tick', 'Next tick', '']}>
                {schedules.map((schedule) => (
                  <Row key={schedule.name} schedule={schedule} isStopped={isStopped} />
                ))}
                {resting.map((schedule) => (
                  <Row key={schedule.name} schedule={schedule} isStopped />
                ))}
              </Table>
            )}
          </Card>
        )}
      </Await>
      <div class="actions">
        {start && (
          <a
            class="button"
            href={link('schedules', {
              text,
              after: starts.at(-1),
              earlier: starts.slice(0, -1).join('\n'),
            })}
          >
            Previous page
          </a>
        )}
        {after && (
          <a
            class="button"
            href={link('schedules', { text, after, earlier: [...starts, start].join('\n') })}
          >
            Next page
          </a>
        )}
      </div>
    </>
  );
}

type Listed = Reply<'schedules'>['schedules'][number];
/** One that no live process declares has only some of the fields. */
type Shown = Reply<'schedules'>['resting'][number] | Listed;

function Row({ schedule, isStopped }: { schedule: Shown; isStopped: boolean }): JSX.Element {
  const {
    nextRunAt = null,
    error,
    declared = true,
    kind = null,
    group = null,
    payload,
    paused,
    ended,
    startAt,
    endAt,
    limit,
    runsLeft,
  } = schedule as Partial<Listed>;
  const notes = [
    schedule.cron && schedule.timeZone,
    startAt && `from ${dateTime(new Date(startAt), schedule.timeZone)}`,
    endAt && `until ${dateTime(new Date(endAt), schedule.timeZone)}`,
    limit && `${count(runsLeft!)} of ${count(limit)} left`,
  ];
  return (
    <tr>
      <td>
        <span class="name" title={schedule.name}>
          {schedule.name}
        </span>
        <small class="muted">{declared ? 'declared in code' : 'made at run time'}</small>
      </td>
      <td>
        <QueueLink queue={schedule.queue} />
        <Clipped text={kind && `kind ${kind}`} />
        <Clipped text={group} />
      </td>
      <td>
        <code>{schedule.cron ?? `every ${exactDuration(schedule.every!)}`}</code>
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
      <td>
        {ended ? (
          <span class="muted">ended</span>
        ) : paused ? (
          <Pill tone="warning">paused</Pill>
        ) : isStopped ? (
          <>
            <Pill tone="critical">not firing</Pill>
            <small class="muted">
              {declared ? 'no live process declares it' : 'no process is running'}
            </small>
          </>
        ) : (
          <>
            {error ? <span class="bad message">{error}</span> : <Time at={nextRunAt} />}
            {nextRunAt && (
              <small class="moment muted">{dateTime(new Date(nextRunAt), schedule.timeZone)}</small>
            )}
          </>
        )}
      </td>
      <td>
        <Controls
          name={schedule.name}
          queue={schedule.queue}
          {...{ group, paused, ended, isStopped }}
        />
      </td>
    </tr>
  );
}

function Controls(props: Partial<Listed> & { isStopped: boolean }): JSX.Element {
  const { name, queue, paused, ended, isStopped } = props;
  const onConfirm = async (): Promise<Report> => {
    const { id, duplicate } = await write('runSchedule', { name });
    return !duplicate
      ? withObstacle(`Enqueued job ${id} in ${queue}.`, props)
      : { warning: `Nothing was enqueued: job ${id} has not ended, and ${name} skips overlaps.` };
  };
  const ask = (): void =>
    openDialog(
      <Dialog title={`Run ${name} now?`} confirm="Enqueue job" onConfirm={onConfirm}>
        <p class="muted">This enqueues one job in {queue}. The schedule’s ticks do not move.</p>
      </Dialog>,
    );
  const toggle = async (): Promise<Report> => {
    if (!paused) return change('pauseSchedule', { name }, `Paused ${name}.`);
    const done = await change('resumeSchedule', { name }, `Resumed ${name}.`);
    if (isStopped && typeof done === 'string')
      return { warning: `${done} But it fires only once its app runs.` };
    return withObstacle(done, props);
  };
  return (
    <div class="actions">
      <Action onClick={ask}>Run now</Action>
      {(paused || !ended) && (
        <Action kind={paused ? 'primary' : undefined} onClick={() => report(toggle())}>
          {paused ? 'Resume' : 'Pause'}
        </Action>
      )}
    </div>
  );
}
