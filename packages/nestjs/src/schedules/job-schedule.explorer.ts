import { Injectable } from '@nestjs/common';
import { PgQueueError } from '../../../common/src/index.js';
import { type Declaration, scheduleFor } from '../../../queue/src/index.js';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { JOB_SCHEDULES } from './job-schedule.decorator.js';

/** Turns the app's `@JobSchedule` decorators into what its lease declares. */
@Injectable()
export class JobScheduleExplorer {
  constructor(private readonly methods: MethodExplorer) {}

  /** A schedule belongs to its handler's module. */
  async find(module: string): Promise<Declaration[]> {
    const declarations: Declaration[] = [];
    const labels = new Map<string, string>();
    const unnamed = new Map<string, number>();
    for (const { entry, label } of this.methods.find(JOB_SCHEDULES)) {
      const subject = `@JobSchedule on ${label}`;
      const [handler, ...others] = entry.handlers();
      if (!handler || others.length > 0) {
        const message = `${subject} needs exactly one @JobHandler on the same method, to name its queue.`;
        throw new PgQueueError('INVALID_OPTION', message);
      }
      if (handler.module !== module) continue;
      const { queue, schema } = handler;

      let { name } = entry;
      if (name === undefined) {
        const position = (unnamed.get(queue) ?? 0) + 1;
        unnamed.set(queue, position);
        name = position === 1 ? queue : `${queue}#${position}`;
      }
      if (labels.has(name)) {
        const message = `Two schedules are named "${name}": on ${labels.get(name)} and on ${label}. Give each its own name.`;
        throw new PgQueueError('INVALID_NAME', message);
      }
      labels.set(name, label);

      const definition = await scheduleFor({ name: queue, schema }, entry.schedule, subject);
      declarations.push({ kind: 'schedule', name, definition });
    }
    return declarations;
  }
}
