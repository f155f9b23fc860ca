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
} from '@pg-queue/common';
import { describeJobRef, type JobRef } from '../../model/job-ref.js';
import type { JobUpdate } from './job-watcher.js';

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
export async function awaitResult(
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
