import type { MissedTicks, Overlap } from './schedule-options.js';

/** A schedule that is in force. */
export interface Schedule {
  name: string;
  queue: string;
  kind: string | null;
  /** Null if it has `every`. */
  cron: string | null;
  /** In milliseconds. Null if it has `cron`. */
  every: number | null;
  timeZone: string;
  startAt: Date | null;
  endAt: Date | null;
  limit: number | null;
  /** How many more jobs its `limit` allows. */
  runsLeft: number | null;
  /** Its `endAt` or `limit` leaves it no tick. */
  ended: boolean;
  missed: MissedTicks;
  overlap: Overlap;
  paused: boolean;
  payload: unknown;
  group: string | null;
  /** Whether it comes from a `@JobSchedule`. */
  declared: boolean;
  /** The last tick that got a job. */
  lastRunAt: Date | null;
  /** The next tick, or null while it is paused, has ended or has an `error`. */
  nextRunAt: Date | null;
  /** Changes when it is edited, paused, resumed or run by hand. Give it to a call that must act on just what was read. */
  stamp: string;
  /** Why the stored expression or time zone cannot be read. */
  error?: string;
}
