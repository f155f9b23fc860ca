import { type Duration, duration, flag, oneOf, parseOptions } from '@pg-queue/common';
import type { ChannelInput, ChannelRef, GapReason } from '@pg-queue/notifier';
import { type InputOf, kindOf, queueName, queueOf, type QueueRef } from '@pg-queue/queue';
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
  /** Runs each job when its time comes, through any number of waits. Default `false`. */
  run?: boolean;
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

/** Looks at a test's jobs, runs them, and plays the sender of notifications. */
export class QueueTester {
  /** @internal Get the tester from the testing module instead of making one. */
  constructor(
    private readonly registry: ModuleRegistry,
    private readonly lifecycle: EngineLifecycle,
    private readonly name: string,
  ) {}

  /** The tester of a named `PgQueueModule`. */
  module(name: string): QueueTester {
    this.registry.assertKnown(name, 'QueueTester.module');
    return new QueueTester(this.registry, this.lifecycle, name);
  }

  /** The jobs of a queue or kind, or of all, in any state and oldest first. */
  async enqueued<Queue extends QueueRef>(queue?: Queue): Promise<EnqueuedJob<InputOf<Queue>>[]> {
    const jobs = await this.runtime.enqueued(
      queue === undefined ? undefined : queueOf(queue),
      queue && kindOf(queue),
    );
    return jobs as EnqueuedJob<InputOf<Queue>>[];
  }

  /**
   * Runs the due jobs of a queue, or of all that have a handler, and those that they enqueue, until
   * none can start. A handler's error does not reject this: it is in that job's `JobRun`.
   */
  runJobs(queue?: QueueRef, options?: RunJobsOptions): Promise<JobRun[]>;
  /** The same for all queues that have a handler. */
  runJobs(options: RunJobsOptions): Promise<JobRun[]>;
  async runJobs(first?: QueueRef | RunJobsOptions, second?: RunJobsOptions): Promise<JobRun[]> {
    const [queue, options] = isOptions(first) ? [undefined, first] : [first, second];
    const { scheduled } = parseOptions(options, { scheduled: flag }, 'runJobs');
    const only = queue === undefined ? undefined : queueName(queue);
    await this.initialized();
    return (await this.runtime.run(only, scheduled)).runs;
  }

  /**
   * Moves every module's time on, and enqueues a job for each tick of a schedule on the way. With
   * `run` it also runs each job when its time comes, and gives those runs.
   */
  async advance(time: Duration, options?: AdvanceOptions): Promise<JobRun[]> {
    let leftMs = duration()(time, 'The duration of advance');
    const rules = { schedules: flag, run: flag };
    const { schedules = true, run = false } = parseOptions(options, rules, 'advance');
    if (run) await this.initialized();
    for (const runtime of this.runtimes) {
      await runtime.declare();
      // This refuses too many ticks before any time has passed.
      if (schedules) await runtime.schedules.plan(leftMs);
    }
    const runs: JobRun[] = [];
    for (;;) {
      const stepMs = Math.min(leftMs, run ? await this.runAll(runs, schedules) : Infinity);
      if (stepMs === 0) return runs;
      leftMs -= stepMs;
      for (const runtime of this.runtimes) {
        await runtime.schema.moveTimes(stepMs);
        await runtime.schedules.advance(stepMs, schedules);
      }
    }
  }

  /** Delivers a notification as if another process had sent it, and waits for its subscribers. */
  async emit<C extends ChannelRef>(channel: C, payload?: ChannelInput<C>): Promise<void> {
    await this.initialized();
    const { notifier } = this.runtime;
    await notifier.emit(channel, payload);
    await notifier.idle();
  }

  /** Tells a channel's subscribers that notifications may have been missed, and waits for them. */
  async emitGap(channel: ChannelRef, reason: GapReason = 'reconnected'): Promise<void> {
    await this.initialized();
    const { notifier } = this.runtime;
    notifier.emitGap(channel, gapReason(reason, 'The reason'));
    await notifier.idle();
  }

  /** Forgets all that every module has stored, but for what its decorators declare. */
  async reset(): Promise<void> {
    await Promise.all(this.runtimes.map((runtime) => runtime.reset()));
  }

  private get runtimes(): TestRuntime[] {
    return this.registry.runtimes as TestRuntime[];
  }

  private get runtime(): TestRuntime {
    this.registry.assertKnown(this.name, 'QueueTester');
    return this.runtimes.find(({ name }) => name === this.name) as TestRuntime;
  }

  /** Runs every module's jobs into `runs`, and gives the milliseconds until more may be due. */
  private async runAll(runs: JobRun[], withTicks: boolean): Promise<number> {
    const before = runs.length;
    const waits: number[] = [];
    for (const runtime of this.runtimes) {
      const done = await runtime.run();
      for (const run of done.runs) runs.push(run);
      waits.push(done.nextInMs, withTicks ? await runtime.schedules.nextTickInMs() : Infinity);
    }
    // A job may have enqueued one in a module whose turn was over.
    if (this.runtimes.length > 1 && runs.length > before) return this.runAll(runs, withTicks);
    return Math.max(1, Math.ceil(Math.min(...waits)));
  }

  /** A test that only compiled its module has not subscribed the `@OnNotify` methods yet. */
  private async initialized(): Promise<void> {
    await this.lifecycle.listen();
    for (const runtime of this.runtimes) await runtime.declare();
  }
}
