import { merge } from 'rxjs';
import { type Logger, Loop, messageOf } from '@pg-queue/common';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import type { Signals } from '../../store/signals/signals.js';
import { type Due, dueSchedules, fireSchedules, syncSchedules } from './calls.js';
import { planTicks, type TickPlan, type Timing } from './tick-plan.js';

interface SchedulerDependencies {
  database: QueueDatabase;
  signals: Signals;
  logger: Logger;
  settings: { pollInterval: number };
}

/** A tick that a busy process reaches within this time is late, not missed. */
const GRACE_MS = 10_000;
/** A tick from just before this process started may be one that another is about to fire. */
const START_GRACE_MS = 1000;
/** How long one round may keep the event loop for working out ticks. */
const PLANNING_MS = 25;
/** The wait while another process has the due schedules locked. */
const BUSY_MS = 50;

/**
 * Fires schedules. Every process runs one and none leads: the database decides whose try counts.
 * It sleeps until the next tick on the database's clock, or for the poll interval if that is sooner.
 */
export class Scheduler {
  readonly loop: Loop;
  /** Stored [cron, time zone] pairs that this process cannot read. Another Node version may. */
  private readonly unreadable: [string, string][] = [];
  private startedAt?: number;

  constructor(private readonly deps: SchedulerDependencies) {
    const { signals, logger } = deps;
    this.loop = new Loop({ name: 'Firing schedules', logger, run: () => this.round() });
    merge(signals.gap$, signals.on('schedule')).subscribe(() => this.loop.trigger());
  }

  private async round(): Promise<number> {
    const { database, settings } = this.deps;
    const reply = await database.call(dueSchedules, { unreadable: this.unreadable });
    if (!reply) {
      await database.call(syncSchedules, {});
      return 0;
    }
    this.startedAt ??= reply.now;
    const waitMs = Math.min(reply.nextInMs ?? Infinity, settings.pollInterval);
    if (reply.due.length === 0) return waitMs;

    const plans = this.plan(reply, Math.max(reply.now - GRACE_MS, this.startedAt - START_GRACE_MS));
    const moved = await database.call(fireSchedules, { plans });
    return moved > 0 ? 0 : Math.min(waitMs, BUSY_MS);
  }

  private plan({ due, now }: Due, missedBefore: number): TickPlan[] {
    const deadline = performance.now() + PLANNING_MS;
    const plans: TickPlan[] = [];
    for (const timing of due) {
      try {
        plans.push(planTicks(timing, now, missedBefore));
      } catch (error) {
        this.setAside(timing, error);
      }
      if (performance.now() > deadline) break;
    }
    return plans;
  }

  private setAside({ cron, timeZone }: Timing, error: unknown): void {
    if (this.unreadable.some((pair) => pair[0] === cron && pair[1] === timeZone)) return;
    this.unreadable.push([cron, timeZone]);
    this.deps.logger.error(
      `A stored schedule does not fire: ${messageOf(error)} ScheduleService.list() shows which; upsert it again.`,
    );
  }
}
