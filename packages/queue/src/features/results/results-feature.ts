import {
  fromEvent,
  lastValueFrom,
  map,
  merge,
  NEVER,
  type Observable,
  share,
  takeUntil,
  timer,
} from 'rxjs';
import {
  abortSignal,
  type Duration,
  duration,
  MAX_TIMER_MS,
  parseOptions,
  PgQueueError,
  refuseExtra,
} from '@pg-queue/common';
import { describeJobRef, type JobKey, type JobRef } from '../../model/job-ref.js';
import type { JobId } from '../../model/job.js';
import type { QueueDefinition } from '../../model/queue-definition.js';
import type { BackgroundService, Core, Feature } from '../../run/feature.js';
import { type JobUpdate, JobWatcher } from './job-watcher.js';

declare module '../../run/feature.js' {
  interface FeatureQueue<Via> extends Pick<ResultsFeature, 'result' | 'watch'> {}
}

type JobOf<Result> = JobId<Result> | JobKey<string | QueueDefinition<unknown, Result, unknown>>;

/** Following a job from any process, up to its result. */
export class ResultsFeature implements Feature {
  static readonly queueMethods = ['result', 'watch'];
  readonly watcher: JobWatcher;
  readonly callerLoops: BackgroundService[];

  constructor({ database, signals, logger, enqueuer }: Core) {
    this.watcher = new JobWatcher(database, signals, logger, (job) => enqueuer.withGroup(job));
    this.callerLoops = [this.watcher.loop];
  }

  /**
   * What the job's handler returned, on whichever process. Rejects with `JOB_DEAD`, `JOB_CANCELLED`
   * or `JOB_NOT_FOUND`.
   */
  async result<Result = unknown>(
    job: JobOf<Result>,
    options?: ResultOptions,
    ...extra: []
  ): Promise<Result> {
    refuseExtra(extra, 'result', 'a job and options');
    return awaitResult(job, this.watcher.watch(job), options) as Promise<Result>;
  }

  /** The job's state and progress, now and on each change. It completes when the job ends, and fails with `CLOSED` just before HTTP closes. */
  watch<Result = unknown>(job: JobOf<Result>, ...extra: []): Observable<JobUpdate<Result>> {
    refuseExtra(extra, 'watch', 'only an id or a key');
    return this.watcher.stream(job) as Observable<JobUpdate<Result>>;
  }

  close(): void {
    this.watcher.close();
  }
}

/** Limits on waiting for a result. Neither affects the job. */
export interface ResultOptions {
  /** Rejects with `WAIT_TIMEOUT` after this long. By default it waits until the job ends. */
  timeout?: Duration;
  /** Rejects with `WAIT_ABORTED` when this aborts. */
  signal?: AbortSignal;
}

const RULES = { timeout: duration(0, MAX_TIMER_MS), signal: abortSignal };

const aborts = new WeakMap<AbortSignal, Observable<unknown>>();

/** One listener serves all the waits on a signal, as Node warns of a leak from the eleventh on. */
function abortsOf(signal: AbortSignal): Observable<unknown> {
  const shared = aborts.get(signal) ?? fromEvent(signal, 'abort').pipe(share());
  aborts.set(signal, shared);
  return shared;
}

/** The result at the end of a job's updates. */
async function awaitResult(
  job: JobRef,
  updates: Observable<JobUpdate>,
  options?: ResultOptions,
): Promise<unknown> {
  const { timeout, signal } = parseOptions(options, RULES, 'result');
  const abort = (): never => {
    throw new PgQueueError('WAIT_ABORTED', `Waiting for ${describeJobRef(job)} was aborted.`, {
      cause: signal?.reason,
    });
  };
  const expire = (): never => {
    throw new PgQueueError(
      'WAIT_TIMEOUT',
      `${describeJobRef(job).replace('job', 'Job')} did not end within ${timeout} ms. It goes on.`,
    );
  };
  if (signal?.aborted) abort();
  const givingUp = merge(
    signal ? abortsOf(signal).pipe(map(abort)) : NEVER,
    timeout === undefined ? NEVER : timer(timeout).pipe(map(expire)),
  );

  const { id, state, result, error } = await lastValueFrom(updates.pipe(takeUntil(givingUp)));
  if (state === 'dead') throw new PgQueueError('JOB_DEAD', `Job ${id} is dead: ${error}`);
  if (state === 'cancelled') throw new PgQueueError('JOB_CANCELLED', `Job ${id} was cancelled.`);
  if (error !== undefined) {
    throw new PgQueueError('INVALID_RESULT', `Job ${id} completed. ${error}`);
  }
  return result;
}
