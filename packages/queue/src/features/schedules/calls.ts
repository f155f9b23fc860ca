import type { EnqueueReply } from '../../enqueue/calls.js';
import { sqlFunction } from '../../store/calls/sql-function.js';
import type { Schedule, StoredSchedule } from './schedule-options.js';
import type { TickPlan, Timing } from './tick-plan.js';

/** The timings that are due, by the database's clock. */
export interface Due {
  now: number;
  due: Timing[];
  nextInMs: number | null;
}

/** Replies with null if `syncSchedules` must run first. */
export const dueSchedules = sqlFunction('due_schedules').typed<
  Due | null,
  { unreadable: [cron: string, timeZone: string][] }
>();

export const syncSchedules = sqlFunction('sync_schedules').typed();

/** Replies with how many schedules it moved on. */
export const fireSchedules = sqlFunction('fire_schedules').typed<number, { plans: TickPlan[] }>();

/** Replies with whether that changed anything, or null if the name belongs to a decorator. */
export const setSchedule = sqlFunction('set_schedule').typed<
  boolean | null,
  { schedule: StoredSchedule | null }
>();

/** Replies with whether that changed anything, or null if there is no such schedule. */
export const pauseSchedule = sqlFunction('pause_schedule').typed<boolean | 'changed' | null>();

/** Replies with null if there is no such schedule. */
export const runSchedule = sqlFunction('run_schedule').typed<EnqueueReply | 'changed' | null>();

export const listSchedules = sqlFunction('list_schedules').typed<{
  now: number;
  schedules: (Schedule & { cron: string })[];
}>();
