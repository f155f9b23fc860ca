import { type Charset, PgQueueError } from '@pg-queue/common';
import type { AppMethods } from '../../model/app-methods.js';
import type { Declaration } from '../../model/declaration.js';
import { JOB_SCHEDULES } from './job-schedule.decorator.js';
import { scheduleFor, withEscapedPayload } from './schedule-options.js';

/** Turns the app's `@JobSchedule` decorators into what its lease declares. */
export async function findSchedules(methods: AppMethods, charset: Charset): Promise<Declaration[]> {
  const declarations: Declaration[] = [];
  const labels = new Map<string, string>();
  const unnamed = new Map<string, number>();
  for (const { entry, label, queue } of methods.besideHandler(JOB_SCHEDULES)) {
    let { name } = entry;
    if (name === undefined) {
      const position = (unnamed.get(queue.name) ?? 0) + 1;
      unnamed.set(queue.name, position);
      name = position === 1 ? queue.name : `${queue.name}#${position}`;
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
      definition: withEscapedPayload(schedule, charset),
    });
  }
  return declarations;
}
