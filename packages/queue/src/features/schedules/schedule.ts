import type { MissedTicks, Overlap } from './schedule-options.js';

/** A schedule that is in force. */
export interface Schedule {
  name: string;
  queue: string;
  cron: string;
  timeZone: string;
  missed: MissedTicks;
  overlap: Overlap;
  paused: boolean;
  payload: unknown;
  group: string | null;
  /** Whether it comes from a `@JobSchedule`. */
  declared: boolean;
  /** The last tick that got a job. */
  lastRunAt: Date | null;
  /** The next tick, or null while it is paused or has an `error`. */
  nextRunAt: Date | null;
  /** Why the stored expression or time zone cannot be read. */
  error?: string;
}
