import {
  type Duration,
  duration,
  flag,
  oneOf,
  parseOptions,
  PgQueueError,
  suggest,
} from '@pg-queue/common';
import { type ChannelInput, type ChannelRef, type GapReason } from '@pg-queue/notifier';
import {
  type Discovered,
  type InputOf,
  queueName,
  type QueueRef,
  TOPIC_KEY,
  withoutTopic,
} from '@pg-queue/queue';
import type { MethodExplorer } from '../discovery/method.explorer.js';
import type { JobHandlerExplorer } from '../jobs/job-handler.explorer.js';
import { appMethodsOf } from '../module/app-methods.js';
import type { EngineLifecycle } from '../module/engine.lifecycle.js';
import type { ModuleRegistry } from '../module/module-registry.js';
import type { EnqueuedJob, JobRun, TestRuntime } from './test-runtime.js';

/** Options of `runJobs`. */
export interface RunJobsOptions {
  /** First makes the jobs that wait for their time due: delayed ones, retries and snoozes. */
  scheduled?: boolean;
}

/** Options of `advance`. */
export interface AdvanceOptions {
  /** `false` gives no jobs to the ticks on the way. Default `true`. */
  schedules?: boolean;
}

/** The parts of the app that a tester works with. */
export interface TestedApp {
  registry: ModuleRegistry;
  handlers: JobHandlerExplorer;
  lifecycle: EngineLifecycle;
  methods: MethodExplorer;
}

const gapReason = oneOf<GapReason>([
  'disconnected',
  'reconnected',
  'overflow',
  'invalid',
  'expired',
  'lost',
]);

/** A queue's definition is an object too, but has a name. */
function isOptions(given: QueueRef | RunJobsOptions | undefined): given is RunJobsOptions {
  return typeof given === 'object' && given !== null && !('name' in given);
}

function withTopic(job: EnqueuedJob): EnqueuedJob {
  const topic = job.meta[TOPIC_KEY];
  return topic === undefined ? job : { ...job, topic, meta: withoutTopic(job.meta) };
}

/** Looks at a test's jobs, runs them, and plays the sender of notifications. */
export class QueueTester {
  /** @internal Get the tester from the testing module instead of making one. */
  constructor(
    private readonly app: TestedApp,
    private readonly name: string,
  ) {}

  /** The tester of a named `PgQueueModule`. */
  module(name: string): QueueTester {
    this.app.registry.assertKnown(name, 'QueueTester.module');
    return new QueueTester(this.app, name);
  }

  /** The jobs of a queue, or of all, in any state and oldest first. */
  async enqueued<Queue extends QueueRef>(queue?: Queue): Promise<EnqueuedJob<InputOf<Queue>>[]> {
    const jobs = await this.runtime.enqueued(queue === undefined ? undefined : queueName(queue));
    return jobs.map(withTopic) as EnqueuedJob<InputOf<Queue>>[];
  }

  /**
   * Runs the due jobs of a queue, or of all that have a handler, and those that they enqueue, until
   * none is left. A handler's error does not reject this: it is in that job's `JobRun`.
   */
  runJobs(queue?: QueueRef, options?: RunJobsOptions): Promise<JobRun[]>;
  /** The same for all queues that have a handler. */
  runJobs(options: RunJobsOptions): Promise<JobRun[]>;
  async runJobs(first?: QueueRef | RunJobsOptions, second?: RunJobsOptions): Promise<JobRun[]> {
    const [queue, options] = isOptions(first) ? [undefined, first] : [first, second];
    const { scheduled } = parseOptions(options, { scheduled: flag }, 'runJobs');
    const only = queue === undefined ? undefined : queueName(queue);
    const runtime = await this.initialized();
    const own = this.app.handlers.find(this.name, runtime.engine.settings);
    const discovered = await this.discover(runtime);
    const all = [...own, ...discovered.handlers];
    const handlers = all.filter((handler) => handler.queue === (only ?? handler.queue));
    if (only !== undefined && handlers.length === 0) {
      const hint = suggest(
        only,
        all.map((handler) => handler.queue),
      );
      throw new PgQueueError('INVALID_NAME', `The queue "${only}" has no @JobHandler here.${hint}`);
    }
    for (const { id, state } of scheduled ? await runtime.enqueued(only) : []) {
      if (state === 'scheduled') await runtime.hasten(id);
    }
    return runtime.run(handlers, discovered.declarations);
  }

  /**
   * Moves every module's time on, for delays, retries, sleeps and throttles, and enqueues a job for
   * each tick of a schedule on the way. It runs nothing: call `runJobs` next.
   */
  async advance(time: Duration, options?: AdvanceOptions): Promise<void> {
    const ms = duration()(time, 'The duration of advance');
    const { schedules = true } = parseOptions(options, { schedules: flag }, 'advance');
    for (const runtime of this.runtimes) await runtime.advance(ms, schedules);
  }

  /** Delivers a notification as if another process had sent it, and waits for its subscribers. */
  async emit<C extends ChannelRef>(channel: C, payload?: ChannelInput<C>): Promise<void> {
    const { notifier } = await this.initialized();
    await notifier.emit(channel, payload);
    await notifier.idle();
  }

  /** Tells a channel's subscribers that notifications may have been missed, and waits for them. */
  async emitGap(channel: ChannelRef, reason: GapReason = 'reconnected'): Promise<void> {
    const { notifier } = await this.initialized();
    notifier.emitGap(channel, gapReason(reason, 'The reason'));
    await notifier.idle();
  }

  /** Forgets the jobs and stored messages of every module, and with a database also pauses, limits and schedules. */
  async reset(): Promise<void> {
    await Promise.all(this.runtimes.map((runtime) => runtime.reset()));
    for (const { notifier } of this.runtimes) notifier.forgetStored();
  }

  private get runtimes(): TestRuntime[] {
    return this.app.registry.runtimes as TestRuntime[];
  }

  private get runtime(): TestRuntime {
    this.app.registry.assertKnown(this.name, 'QueueTester');
    return this.runtimes.find(({ name }) => name === this.name) as TestRuntime;
  }

  private discover({ name, engine }: TestRuntime): Promise<Required<Discovered>> {
    return engine.discover(appMethodsOf(name, this.app.methods));
  }

  /** A test that only compiled its module has not subscribed the `@OnNotify` methods yet. */
  private async initialized(): Promise<TestRuntime> {
    await this.app.lifecycle.onModuleInit();
    this.app.lifecycle.releaseSubscribers();
    return this.runtime;
  }
}
