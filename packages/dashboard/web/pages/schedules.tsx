import type { JSX } from 'preact';
import { type Reply, write } from '../data/api.js';
import { count, dateTime, exactDuration } from '../data/format.js';
import { link } from '../data/route.js';
import { useRead } from '../data/use-read.js';
import { act, Action } from '../parts/action.js';
import { Await, Card, Empty, Header, Table } from '../parts/layout.js';
import { Dialog, openDialog, type Report } from '../parts/overlays.js';
import { Clipped, Pill, QueueLink, Time } from '../parts/values.js';
import type { PageProps } from './page.js';

export function Schedules({ route }: PageProps): JSX.Element {
  const list = useRead('schedules', { after: route.params.after }, 5000);
  const isStopped = useRead('processes', {}, 5000).data?.length === 0;
  const after = list.data?.after;
  return (
    <>
      <Header title="Schedules" about="Each tick enqueues one job for the whole cluster." />
      <Await read={list}>
        {({ schedules, resting }) => (
          <Card>
            {schedules.length + resting.length === 0 ? (
              <Empty icon="schedules" title="No schedules">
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
      {after && (
        <div class="actions">
          <a class="button" href={link('schedules', { after })}>
            Next page
          </a>
        </div>
      )}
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
      <td>{'paused' in schedule && <Controls schedule={schedule} />}</td>
    </tr>
  );
}

function Controls({ schedule: { name, queue, paused, ended } }: { schedule: Listed }): JSX.Element {
  const onConfirm = async (): Promise<Report> => {
    const { id, duplicate } = await write('runSchedule', { name });
    return !duplicate
      ? `Enqueued job ${id} in ${queue}.`
      : { warning: `Nothing was enqueued: job ${id} has not ended, and ${name} skips overlaps.` };
  };
  const ask = (): void =>
    openDialog(
      <Dialog title={`Run ${name} now?`} confirm="Enqueue job" onConfirm={onConfirm}>
        <p class="muted">This enqueues one job in {queue}. The schedule’s ticks do not move.</p>
      </Dialog>,
    );
  const toggle = (): void =>
    paused
      ? act('resumeSchedule', { name }, `Resumed ${name}.`)
      : act('pauseSchedule', { name }, `Paused ${name}.`);
  return (
    <div class="actions">
      <Action onClick={ask}>Run now</Action>
      {(paused || !ended) && (
        <Action kind={paused ? 'primary' : undefined} onClick={toggle}>
          {paused ? 'Resume' : 'Pause'}
        </Action>
      )}
    </div>
  );
}
