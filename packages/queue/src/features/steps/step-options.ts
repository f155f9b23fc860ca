import { callback, type Duration, duration, flag, MAX_TIMER_MS, shape } from '@pg-queue/common';
import { type Backoff, backoff } from '../../model/backoff.js';
import { maxAttemptsCheck } from '../../model/handler-options.js';

/** The options of `job.step`. A transactional step's `compensate` also gets a manager. */
export interface StepOptions<Result = unknown, Rest extends unknown[] = []> {
  /** Undoes the step if its job dies or is cancelled. It runs at least once, in a later run. */
  compensate?: (result: Result, ...rest: Rest) => unknown;
  /** Gives the step attempts of its own, which use none of the job's. After the last it throws a `StepFailedError`. */
  maxAttempts?: number;
  /** The wait between the step's own attempts. Default: the handler's. */
  backoff?: Backoff;
  /** Fails an attempt at the step that takes longer, and aborts the signal that its function gets. */
  timeout?: Duration;
}

export const stepOptions = shape({
  transaction: flag,
  compensate: callback<(result: unknown, manager?: unknown) => unknown>(),
  maxAttempts: maxAttemptsCheck.rule,
  backoff,
  timeout: duration(1, MAX_TIMER_MS),
});

export type ParsedStepOptions = ReturnType<typeof stepOptions>;
