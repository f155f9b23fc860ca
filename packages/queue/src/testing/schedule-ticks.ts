import { type CallerTransaction, PgQueueError } from '@pg-queue/common';
import { enqueueMany, type EnqueueReply } from '../enqueue/calls.js';
import type { StoredSchedule } from '../features/schedules/schedule-options.js';
import { Timetable } from '../features/schedules/timetable.js';
import type { Declaration } from '../model/declaration.js';
import type { QueueDatabase } from '../store/calls/queue-database.js';

export type NamedSchedule = StoredSchedule & { name: string };

interface Tick {
  schedule: NamedSchedule;
  at: number;
}

const MOST_TICKS = 10_000;

/** Those of `@JobSchedule`. */
export function declaredSchedules(declarations: readonly Declaration[]): NamedSchedule[] {
  return declarations
    .filter(({ kind }) => kind === 'schedule')
    .map(({ name, definition }) => ({ ...(definition as StoredSchedule), name }));
}

/** Those of `ScheduleService` that are not paused. */
export async function storedSchedules({
  pool,
  schema,
  values,
}: QueueDatabase): Promise<NamedSchedule[]> {
  const json = await pool.query(`
    select coalesce(json_agg(s), '[]') from (
      select name, queue, cron, time_zone as "timeZone", missed, payload::text as "payloadJson", options
      from "${schema}".schedule where isfinite(due_at) order by name
    ) s`);
  return values.decodeWithin(JSON.parse(json as string) as NamedSchedule[]);
}

/** The ticks after `from` and up to `to`, in order. The app is up all that time, so none is missed. */
export function ticksBetween(
  schedules: readonly NamedSchedule[],
  from: number,
  to: number,
): Tick[] {
  return schedules
    .flatMap((schedule) => {
      const timetable = new Timetable(schedule.cron, schedule.timeZone, 'schedule');
      const ticks: Tick[] = [];
      for (let at = timetable.after(from); at <= to; at = timetable.after(at)) {
        if (ticks.push({ schedule, at }) <= MOST_TICKS) continue;
        throw new PgQueueError(
          'INVALID_OPTION',
          `advance would give the schedule "${schedule.name}" more than ${MOST_TICKS} jobs. ` +
            'Advance by less, or pass { schedules: false }.',
        );
      }
      return ticks;
    })
    .sort((a, b) => a.at - b.at);
}

/** One job for each tick, as fire-schedules.sql makes them. */
export async function enqueueTicks(
  database: QueueDatabase,
  ticks: readonly Tick[],
  via?: CallerTransaction,
): Promise<EnqueueReply> {
  const reply = await database.call(
    enqueueMany,
    {
      queue: null,
      payloads: `[${ticks.map(({ schedule }) => schedule.payloadJson).join()}]`,
      options: ticks.map(({ schedule: { name, queue, options }, at }) => ({
        ...options,
        queue,
        meta: { ...options.meta, schedule: name, tick: new Date(at).toISOString() },
      })),
      sender: null,
    },
    { via },
  );
  return JSON.parse(reply) as EnqueueReply;
}
