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
import type { MethodExplorer } from '../discovery/method.explorer.js';
import { QueueEvents } from '../events/queue-events.js';
import { QueueService } from '../jobs/queue.service.js';
import type { AppHost } from '../layers/layer-host.js';
import { NOTIFY_HANDLERS } from '../notifications/on-notify.decorator.js';
import { appMethodsOf, findHandlers, warnOfUnusedOptions } from './app-methods.js';

/** How long a notification's handler gets when jobs have used up `shutdownTimeout`. */
const SHORTEST_WAIT_MS = 1000;

/** One `PgQueueModule`'s engine, the services on it, and the steps of its life. */
export class ModuleRuntime {
  readonly notifier: Notifier;
  readonly queue: QueueService;
  readonly events: QueueEvents;
  protected readonly methods: AppMethods;
  /** The subscriptions of its `@OnNotify` methods. */
  subscribers: HeldSubscription[] = [];
  private waitsTimer?: NodeJS.Timeout;
  private shutdownBeganAt?: number;

  constructor(
    readonly name: string,
    readonly engine: QueueEngine,
    private readonly explorer: MethodExplorer,
  ) {
    this.methods = appMethodsOf(name, explorer);
    this.notifier = engine.notifier;
    this.queue = new QueueService(engine, (handler) => this.work(handler));
    this.events = new QueueEvents(engine.workers.outcomes$);
  }

  get host(): AppHost {
    return this.engine.host;
  }

  /** The instance of a feature's service. */
  service(type: ServiceClass): object {
    return this.engine.service(type);
  }

  /** Its `@JobHandler` methods. It throws at a mistake in them. */
  handlers(): Handler[] {
    return findHandlers(this.name, this.explorer, this.engine.settings);
  }

  /** What the features find among its decorated methods. */
  discover(): Promise<Required<Discovered>> {
    return this.engine.discover(this.methods);
  }

  /** Stores the subscriptions to topics, and has the `@OnNotify` methods listen. They are not called yet. */
  async connect(): Promise<void> {
    const subscribers = this.explorer.findFor(this.name, NOTIFY_HANDLERS);
    await this.engine.feature(TopicsFeature).subscribe(this.methods);
    await this.engine.connect();
    this.subscribers = await Promise.all(
      subscribers.map((method) => {
        const { channel, options } = method.entry;
        const call = method.caller('notification');
        // Each gets a copy, because to a request-scoped subscriber the event is its own request.
        return this.notifier.subscribeHeld(channel, (event) => call({ ...event }), options);
      }),
    );
  }

  start({ handlers, declarations }: Required<Discovered>): Promise<void> {
    const { engine, events } = this;
    const own = this.handlers();
    warnOfUnusedOptions(engine.settings, [
      ...own.map(({ queue }) => queue),
      ...engine.workers.queues,
    ]);
    const announcing = [...own, ...handlers].map((handler) => events.announcingStarts(handler));
    return engine.startWorking(announcing, declarations);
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
      await this.host.settle?.();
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
