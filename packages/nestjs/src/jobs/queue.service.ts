import { constants } from 'node:os';
import type { Observable } from 'rxjs';
import { refuseExtra } from '@pg-queue/common';
import {
  awaitResult,
  type Enqueued,
  type FlowJob,
  type FlowsFeature,
  type InputOf,
  type JobKey,
  type JobRef,
  type JobUpdate,
  type QueueDefinition,
  type MessageInput,
  type MessageRef,
  type MessageSender,
  type QueueEngine,
  type QueueRef,
  type ResultOf,
  type ResultOptions,
  type ResultsFeature,
  type TopicRef,
  type TopicsFeature,
} from '@pg-queue/queue';
import type { BulkJob, EnqueueOptions, SendOptions, TransactionOptions } from './job.js';

/** A job's id. It is a string that remembers, for the compiler only, the type of the job's result. */
export type JobId<Result = unknown> = string & { readonly '~result'?: Result };

/** What an enqueue gives back. */
export interface EnqueueResult<Result = unknown> extends Enqueued {
  id: JobId<Result>;
}

/** One subscriber's job, of those that a publish gives back. */
export interface PublishedJob extends EnqueueResult {
  queue: string;
}

/** What the service needs of the engine. A test's stand-in has the same. */
export interface QueueBackend extends Pick<QueueEngine, 'drain'> {
  enqueuer: Pick<QueueEngine['enqueuer'], 'enqueue' | 'enqueueMany'>;
  flows: Pick<FlowsFeature, 'enqueue'>;
  messages: Pick<MessageSender, 'sendTo'>;
  topics: Pick<TopicsFeature, 'publish' | 'publishMany'>;
  watcher: Pick<ResultsFeature['watcher'], 'watch' | 'stream'>;
}

/** Enqueues jobs, and waits for them. Bad input is refused before any SQL is sent. */
export class QueueService {
  /** @internal Inject the service instead of making one. */
  constructor(private readonly engine: QueueBackend) {}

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

  /**
   * Stores a message for a job's `receive`. Resolves to false if the job has ended or is unknown, or if
   * the message repeats a `unique` key.
   */
  sendTo<Ref extends MessageRef>(
    job: JobRef,
    message: Ref,
    payload: MessageInput<Ref>,
    options?: SendOptions,
    ...extra: []
  ): Promise<boolean> {
    return this.engine.messages.sendTo(job, message, payload, options, ...extra);
  }

  /** Enqueues a graph of named jobs, all or none. Each starts once those in its `after` have completed. */
  enqueueFlow<Queues extends Record<string, QueueRef>>(
    flow: { [Name in keyof Queues]: FlowJob<Queues[Name]> },
    options?: TransactionOptions,
    ...extra: []
  ): Promise<{ [Name in keyof Queues]: JobId<ResultOf<Queues[Name]>> }> {
    return this.engine.flows.enqueue(flow, options, ...extra) as Promise<
      Record<keyof Queues, string>
    >;
  }

  /** Enqueues a job in each queue that subscribes to the topic, all or none. With no subscriber it gives `[]`. */
  publish<Topic extends TopicRef>(
    topic: Topic,
    payload: InputOf<Topic>,
    options?: EnqueueOptions,
    ...extra: []
  ): Promise<PublishedJob[]> {
    return this.engine.topics.publish(topic, payload, options, ...extra);
  }

  /** Publishes all of the events or none, in one statement. Each one's jobs are in the same order. */
  publishMany<Topic extends TopicRef>(
    topic: Topic,
    events: readonly BulkJob<InputOf<Topic>>[],
    options?: TransactionOptions,
    ...extra: []
  ): Promise<PublishedJob[][]> {
    return this.engine.topics.publishMany(topic, events, options, ...extra);
  }

  /**
   * What the job's handler returned, on whichever process. Rejects with `JOB_DEAD`, `JOB_CANCELLED`
   * or `JOB_NOT_FOUND`.
   */
  async result<Result = unknown>(
    job: JobId<Result> | JobKey<string | QueueDefinition<unknown, Result, unknown>>,
    options?: ResultOptions,
    ...extra: []
  ): Promise<Result> {
    refuseExtra(extra, 'result', 'a job and options');
    return awaitResult(job, this.engine.watcher.watch(job), options) as Promise<Result>;
  }

  /** The job's state and progress, now and on each change. It completes when the job ends, and fails with `CLOSED` just before HTTP closes. */
  watch<Result = unknown>(
    job: JobId<Result> | JobKey<string | QueueDefinition<unknown, Result, unknown>>,
    ...extra: []
  ): Observable<JobUpdate<Result>> {
    refuseExtra(extra, 'watch', 'only an id or a key');
    return this.engine.watcher.stream(job) as Observable<JobUpdate<Result>>;
  }

  /** Stops taking jobs for good, and waits up to `shutdownTimeout` for running ones. Shutdown calls it. */
  async drain(...extra: []): Promise<void> {
    // As a listener of `process.on('SIGTERM')`, it is given the signal.
    const isSignal = ((extra as unknown[])[0] as string) in constants.signals;
    if (!isSignal) refuseExtra(extra, 'drain', "none, and waits for the module's shutdownTimeout");
    return this.engine.drain();
  }
}
