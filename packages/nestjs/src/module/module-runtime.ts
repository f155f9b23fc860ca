import { clearTimeout, performance, setTimeout, settlesWithin } from '@pg-queue/common';
import type { HeldSubscription, Notifier } from '@pg-queue/notifier';
import {
  type AppMethods,
  type Discovered,
  type Handler,
  type JobWorker,
  type QueueEngine,
  ResultsFeature,
  type ServiceClass,
  TopicsFeature,
} from '@pg-queue/queue';
import { QueueEvents } from '../events/queue-events.js';
import { QueueService } from '../jobs/queue.service.js';

/** How long a notification's handler gets when jobs have used up `shutdownTimeout`. */
const SHORTEST_WAIT_MS = 1000;

/** One `PgQueueModule`'s engine, the services on it, and the steps of its life. */
export class ModuleRuntime {
  readonly notifier: Notifier;
  readonly queue: QueueService;
  readonly events: QueueEvents;
  /** The subscriptions of its `@OnNotify` methods. */
  subscribers: HeldSubscription[] = [];
  private waitsTimer?: NodeJS.Timeout;
  private shutdownBeganAt?: number;

  constructor(
    readonly name: string,
    readonly engine: QueueEngine,
  ) {
    this.notifier = engine.notifier;
    this.queue = new QueueService(engine, (handler) => this.work(handler));
    this.events = new QueueEvents(engine.workers.outcomes$);
  }

  /** The instance of a feature's service. */
  service(type: ServiceClass): object {
    return this.engine.service(type);
  }

  connect(): Promise<void> {
    return this.engine.connect();
  }

  /** Stores the subscriptions to topics. */
  subscribe(methods: AppMethods): Promise<void> {
    return this.engine.feature(TopicsFeature).subscribe(methods);
  }

  start(own: readonly Handler[], { handlers, declarations }: Required<Discovered>): Promise<void> {
    const announcing = [...own, ...handlers].map((handler) =>
      this.events.announcingStarts(handler),
    );
    return this.engine.startWorking(announcing, declarations);
  }

  work(handler: Handler): Promise<JobWorker> {
    return this.engine.work(this.events.announcingStarts(handler));
  }

  /** HTTP closes only once its requests end, and one may wait for a job that nobody will now run. */
  drain(): Promise<void> {
    const { settings } = this.engine;
    const { watcher } = this.engine.feature(ResultsFeature);
    this.shutdownBeganAt ??= performance.now();
    this.waitsTimer ??= setTimeout(() => watcher.close(), settings.shutdownTimeout).unref();
    return this.engine.drain();
  }

  stopSubscribers(): Promise<unknown> {
    return this.withinShutdown(Promise.all(this.subscribers.map((each) => each.stop())));
  }

  /** Ends what `listen` and `watch` have returned. */
  endStreams(): void {
    this.notifier.endStreams();
    this.engine.feature(ResultsFeature).watcher.endStreams();
  }

  async close(): Promise<void> {
    try {
      await this.withinShutdown(this.notifier.endSubscriptions());
      await this.engine.close();
    } finally {
      clearTimeout(this.waitsTimer);
      this.events.close();
    }
  }

  private withinShutdown(work: Promise<unknown>): Promise<boolean> {
    const spent = performance.now() - (this.shutdownBeganAt ??= performance.now());
    const left = this.engine.settings.shutdownTimeout - spent;
    return settlesWithin(work, Math.max(left, SHORTEST_WAIT_MS));
  }
}
