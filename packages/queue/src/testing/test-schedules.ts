import { hostname } from 'node:os';
import { MAX_DURATION_MS, performance, PgQueueError } from '@pg-queue/common';
import { fireSchedules, syncSchedules } from '../features/schedules/calls.js';
import type { TickPlan, Timing } from '../features/schedules/tick-plan.js';
import { Timetable } from '../features/schedules/timetable.js';
import type { Declaration } from '../model/declaration.js';
import { registerProcess } from '../run/ownership/calls.js';
import type { QueueDatabase } from '../store/calls/queue-database.js';

const MOST_TICKS = 10_000;

/** Fires a test's schedules by a calendar that moves only when the test says so. */
export class TestSchedules {
  /** In epoch milliseconds. It starts at the real time, whatever fake timers say. */
  private now = Math.ceil(performance.timeOrigin + performance.now());

  constructor(private readonly database: QueueDatabase) {}

  /** Stores the decorators' schedules, for a process whose lease outlasts the test. */
  async declare(all: readonly Declaration[]): Promise<void> {
    const declarations = all.filter(({ kind }) => kind === 'schedule');
    if (declarations.length === 0) return;
    const details = { host: hostname(), pid: process.pid };
    const lease = { leaseMs: MAX_DURATION_MS, shortLeaseMs: MAX_DURATION_MS };
    await this.database.call(registerProcess, { ...lease, details, declarations });
    await this.database.call(syncSchedules, {});
  }

  /** What the next `ms` hold for each schedule that is not paused. The app is up, so no tick is missed. */
  async plan(ms: number): Promise<TickPlan[]> {
    const { pool, schema } = this.database;
    const timings = await pool.query(`
      select coalesce(json_agg(s), '[]') from (
        select name, floor(extract(epoch from due_at) * 1000) as "dueAt", cron, time_zone as "timeZone", missed
        from "${schema}".schedule where isfinite(due_at) order by name
      ) s`);
    return (JSON.parse(timings as string) as (Timing & { name: string })[]).map((timing) => {
      const timetable = new Timetable(timing.cron, timing.timeZone, 'schedule');
      const ticks: Date[] = [];
      let at = timetable.after(this.now);
      for (; at <= this.now + ms; at = timetable.after(at)) {
        if (ticks.push(new Date(at)) <= MOST_TICKS) continue;
        throw new PgQueueError(
          'INVALID_OPTION',
          `advance would give the schedule "${timing.name}" more than ${MOST_TICKS} jobs. ` +
            'Advance by less, or pass { schedules: false }.',
        );
      }
      return { ...timing, ticks, next: new Date(at) };
    });
  }

  async nextTickInMs(): Promise<number> {
    return Math.min(...(await this.plan(0)).map(({ next }) => next.getTime() - this.now));
  }

  /** Moves the calendar on, and with `withTicks` gives each tick on the way its job. */
  async advance(ms: number, withTicks: boolean): Promise<void> {
    const plans = withTicks ? await this.plan(ms) : [];
    this.now += ms;
    for (const plan of plans) {
      if (plan.ticks.length > 0) await this.database.call(fireSchedules, { plans: [plan] });
    }
  }
}
