import type { Notifier } from '../../../notifier/src/index.js';
import {
  type Declaration,
  type Handler,
  QueueAdmin,
  type QueueEngine,
  Scheduler,
  ScheduleService,
} from '../../../queue/src/index.js';
import { QueueEvents } from '../events/queue-events.js';
import { QueueService } from '../jobs/queue.service.js';

/** One `PgQueueModule`'s engine, the services on it, and the steps of its life. */
export class ModuleRuntime {
  readonly notifier: Notifier;
  readonly queue: QueueService;
  readonly admin: QueueAdmin;
  readonly schedules: ScheduleService;
  readonly events: QueueEvents;
  private waitsTimer?: NodeJS.Timeout;

  constructor(
    readonly name: string,
    readonly engine: QueueEngine,
  ) {
    const { loop } = new Scheduler(engine);
    engine.addService(loop);
    this.notifier = engine.notifier;
    this.queue = new QueueService(engine);
    this.admin = new QueueAdmin(engine.database);
    this.schedules = new ScheduleService(engine.database, () => loop.trigger());
    this.events = new QueueEvents(engine.workers.outcomes$);
  }

  connect(): Promise<void> {
    return this.engine.connect();
  }

  start(handlers: readonly Handler[], schedules: readonly Declaration[]): Promise<void> {
    const announcing = handlers.map((handler) => this.events.announcingStarts(handler));
    return this.engine.startWorking(announcing, schedules);
  }

  /** HTTP closes only once its requests end, and one may wait for a job that nobody will now run. */
  drain(): Promise<void> {
    const { settings, watcher } = this.engine;
    this.waitsTimer ??= setTimeout(() => watcher.close(), settings.shutdownTimeout).unref();
    return this.engine.drain();
  }

  async close(): Promise<void> {
    try {
      await this.engine.close();
    } finally {
      clearTimeout(this.waitsTimer);
      this.events.close();
    }
  }
}
