import { createHash } from 'node:crypto';
import { merge } from 'rxjs';
import { Loop, messageOf, PgQueueError } from '@pg-queue/common';
import type { AppMethods } from '../../model/app-methods.js';
import type { Declaration } from '../../model/declaration.js';
import type { BackgroundService, Core, Discovered, Feature } from '../../run/feature.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { type Due, dueSchedules, fireSchedules, syncSchedules } from './calls.js';
import { JOB_SCHEDULES, scheduleFor, withEscapedPayload } from './schedule-options.js';
import { ScheduleService } from './schedule-service.js';
import { planTicks, type TickPlan, type Timing } from './tick-plan.js';

/** Jobs at the ticks of a cron expression or an interval. */
export class SchedulesFeature implements Feature {
  static readonly provides = [ScheduleService];
  readonly services: object[];
  readonly workLoops: BackgroundService[];

  constructor(private readonly core: Core) {
    const { loop } = new Scheduler(core);
    this.workLoops = [loop];
    this.services = [new ScheduleService(core.database, () => loop.trigger(), core.enqueuer)];
  }

  async discover(methods: AppMethods): Promise<Discovered> {
    return { declarations: await findSchedules(methods, this.core.database) };
  }
}

/** Turns the app's `@JobSchedule` decorators into what its lease declares. */
async function findSchedules(methods: AppMethods, database: QueueDatabase): Promise<Declaration[]> {
  const declarations: Declaration[] = [];
  const labels = new Map<string, string>();
  const unnamed = new Map<string, number>();
  for (const { entry, label, queue } of methods.besideHandler(JOB_SCHEDULES)) {
    let { name } = entry;
    if (name === undefined) {
      const stem = queue.kindName === undefined ? queue.name : `${queue.name}:${queue.kindName}`;
      const position = (unnamed.get(stem) ?? 0) + 1;
      unnamed.set(stem, position);
      name = position === 1 ? stem : `${stem}#${position}`;
    }
    if (labels.has(name)) {
      const message = `Two schedules are named "${name}": on ${labels.get(name)} and on ${label}. Give each its own name.`;
      throw new PgQueueError('INVALID_NAME', message);
    }
    labels.set(name, label);

    const schedule = await scheduleFor(name, queue, entry.schedule, `@JobSchedule on ${label}`);
    declarations.push({
      kind: 'schedule',
      name,
      definition: {
        ...withEscapedPayload(schedule, database.charset),
        payloadDigest: database.values.hasCodec ? digestOf(name, schedule.payloadJson) : undefined,
      },
    });
  }
  return declarations;
}

/** A codec gives one payload another text each time, so register_process knows it again by this. An empty one is not encoded. */
function digestOf(name: string, payloadJson: string): string | undefined {
  if (payloadJson === '{}') return undefined;
  return createHash('sha256').update(`${name}\0${payloadJson}`).digest('base64').slice(0, 8);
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
class Scheduler {
  readonly loop: Loop;
  /** Stored [cron, time zone] pairs that this process cannot read. Another Node version may. */
  private readonly unreadable: [string, string][] = [];
  private startedAt?: number;

  constructor(private readonly core: Core) {
    const { signals, logger } = core;
    this.loop = new Loop({ name: 'Firing schedules', logger, run: () => this.round() });
    merge(signals.gap$, signals.on('schedule')).subscribe(() => this.loop.trigger());
  }

  private async round(): Promise<number> {
    const { database, settings } = this.core;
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
    this.core.logger.error(
      `A stored schedule does not fire: ${messageOf(error)} ScheduleService.list() shows which; upsert it again.`,
    );
  }
}
