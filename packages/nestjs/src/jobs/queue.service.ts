import { constants } from 'node:os';
import { callback, refuseExtra } from '@pg-queue/common';
import {
  ALL_FEATURES,
  type BulkJob,
  type Enqueued,
  type FeatureQueue,
  type Handler,
  handlerEntry,
  handlerSettings,
  type InputOf,
  type JobId,
  type JobWorker,
  type KindOptions,
  type QueueDefinition,
  type QueueEngine,
  type QueueRef,
  type ResultOf,
  type Snoozed,
} from '@pg-queue/queue';
import { lastValueOf } from '../discovery/enhanced-method.js';
import type { Batch, EnqueueOptions, Job, TransactionOptions } from './job.js';

/** What an enqueue gives back. */
export interface EnqueueResult<Result = unknown> extends Enqueued {
  id: JobId<Result>;
}

/* eslint-disable @typescript-eslint/no-unsafe-declaration-merging -- its static block adds these */
export interface QueueService extends FeatureQueue<TransactionOptions> {}

/** Enqueues jobs, and waits for them. Bad input is refused before any SQL is sent. */
export class QueueService {
  // On the prototype, where a test's spies and automatic mocks look for them.
  static {
    for (const type of ALL_FEATURES) {
      for (const name of type.queueMethods ?? []) {
        const method = Reflect.get(type.prototype, name) as (...args: unknown[]) => unknown;
        Object.defineProperty(this.prototype, name, {
          configurable: true,
          writable: true,
          value(this: QueueService, ...args: unknown[]) {
            return method.apply(this.engine.feature(type), args);
          },
        });
      }
    }
  }

  /** @internal Inject the service instead of making one. */
  constructor(
    private readonly engine: QueueEngine,
    private readonly addWorker: (handler: Handler) => Promise<JobWorker>,
  ) {}

  /** Resolves once the job is durable or, with `manager`, is part of that transaction. */
  enqueue<Queue extends QueueRef>(
    queue: Queue,
    payload: InputOf<Queue>,
    options?: EnqueueOptions,
    ...extra: []
  ): Promise<EnqueueResult<ResultOf<Queue>>> {
    return this.engine.enqueuer.enqueue(queue, payload, options, ...extra);
  }

  /** Enqueues all of the jobs or none, in one statement. The results are in the same order. */
  enqueueMany<Queue extends QueueRef>(
    queue: Queue,
    jobs: readonly BulkJob<InputOf<Queue>>[],
    options?: TransactionOptions,
    ...extra: []
  ): Promise<EnqueueResult<ResultOf<Queue>>[]> {
    return this.engine.enqueuer.enqueueMany(queue, jobs, options, ...extra);
  }

  /** Makes a function the batch handler of a queue. */
  work<Payload = unknown>(
    queue: string | QueueDefinition<Payload, unknown, unknown>,
    handler: (jobs: Job<Payload>[], batch: Batch) => unknown,
    options: KindOptions & Required<Pick<KindOptions, 'batch'>>,
  ): Promise<JobWorker>;
  /** Makes a function the handler of a queue or kind, until it is stopped. Before the boot, jobs wait for that. */
  work<Payload = unknown, Result = unknown>(
    queue: string | QueueDefinition<Payload, Result, unknown>,
    handler: (job: Job<Payload>) => NoInfer<Result | Snoozed | Promise<Result | Snoozed>>,
    options?: KindOptions,
  ): Promise<JobWorker>;
  async work(
    queue: QueueRef,
    handler: unknown,
    options: KindOptions = {},
    ...extra: []
  ): Promise<JobWorker> {
    refuseExtra(extra, 'work', 'a queue, a handler and options');
    const entry = handlerEntry(queue, options, 'work');
    const handle = callback<Handler['handle']>()(handler, 'The handler of work');
    return this.addWorker({
      ...entry,
      label: 'a call of QueueService.work',
      isTransient: true,
      options: handlerSettings(entry.queue, entry.own, this.engine.settings),
      handle: (input, batch) => lastValueOf(handle(input, batch)),
    });
  }

  /** Stops taking jobs for good, and waits up to `shutdownTimeout` for running ones. Shutdown calls it. */
  async drain(...extra: []): Promise<void> {
    // As a listener of `process.on('SIGTERM')`, it is given the signal.
    const isSignal = ((extra as unknown[])[0] as string) in constants.signals;
    if (!isSignal) refuseExtra(extra, 'drain', "none, and waits for the module's shutdownTimeout");
    return this.engine.drain();
  }
}
