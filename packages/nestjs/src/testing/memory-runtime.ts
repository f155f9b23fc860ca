import { Logger } from '@nestjs/common';
import { type EngineSettings, type QueueEngine, uniqueKeyOf } from '@pg-queue/queue';
import {
  type Clock,
  createMemoryStore,
  memoryEngine,
  memoryHost,
  type MemoryStore,
  MemoryWorker,
  type NamedSchedule,
  type TestWorker,
} from '@pg-queue/queue/testing';
import { type EnqueuedJob, TestRuntime } from './test-runtime.js';

/** The real engine over a store in memory. */
export class MemoryRuntime extends TestRuntime {
  protected readonly clock: Clock;

  private constructor(
    name: string,
    engine: QueueEngine,
    private readonly store: MemoryStore,
  ) {
    super(name, engine);
    this.clock = store.clock;
  }

  static async create(
    name: string,
    settings: EngineSettings,
    manager: object | undefined,
  ): Promise<MemoryRuntime> {
    const store = createMemoryStore();
    const engine = memoryEngine(settings, memoryHost(new Logger('PgQueue'), manager), store);
    // This opens nothing, and lets a test that never calls `init` watch its jobs.
    await engine.connect();
    return new MemoryRuntime(name, engine, store);
  }

  enqueued(only: string | undefined): Promise<EnqueuedJob[]> {
    const { store } = this;
    const jobs = [...store.jobs.values()].filter((job) => job.queue === (only ?? job.queue));
    return Promise.resolve(
      jobs.map((job) => ({
        id: job.id,
        queue: job.queue,
        payload: JSON.parse(job.payloadJson) as unknown,
        state: store.stateOf(job),
        attempt: job.attempt,
        priority: job.options.priority ?? 0,
        group: job.options.group_key ?? null,
        key: uniqueKeyOf(job.options),
        tags: [...(job.options.tags ?? [])],
        orderingKey: job.options.ordering_key ?? null,
        meta: { ...job.options.meta },
        runAt: store.clock.toApp(job.runAt),
      })),
    );
  }

  hasten(id: string): Promise<void> {
    const job = this.store.jobs.get(id);
    if (job) this.store.update(job, { runAt: this.clock.now });
    return Promise.resolve();
  }

  protected clearStore(): Promise<void> {
    return Promise.resolve(this.store.clear());
  }

  protected createWorker(): TestWorker {
    return new MemoryWorker(this.engine.settings, this.engine.host, this.store);
  }

  /** `ScheduleService` needs a database. */
  protected storedSchedules(): Promise<NamedSchedule[]> {
    return Promise.resolve([]);
  }

  /** Everything in the store follows the clock. */
  protected moveStoredTimes(): Promise<void> {
    return Promise.resolve();
  }
}
