import { createHash } from 'node:crypto';
import { PgQueueError } from '@pg-queue/common';
import type { AppMethods } from '../../model/app-methods.js';
import type { Declaration } from '../../model/declaration.js';
import type { BackgroundService, Core, Discovered, Feature } from '../../run/feature.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { JOB_SCHEDULES } from './job-schedule.decorator.js';
import { scheduleFor, withEscapedPayload } from './schedule-options.js';
import { ScheduleService } from './schedule-service.js';
import { Scheduler } from './scheduler.js';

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
