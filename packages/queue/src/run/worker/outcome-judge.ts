import { describeFailure, hasCode, type Logger } from '@pg-queue/common';
import { retryDelay } from '../../model/backoff.js';
import { errorRecord } from '../../model/error-record.js';
import type { OnError } from '../../model/hooks.js';
import type { BaseJob } from '../../model/job.js';
import { fieldsOf } from '../finish/failure-reporter.js';
import type { Failure, Outcome } from '../finish/outcome.js';
import { type Attempt, describe } from '../ownership/attempt.js';
import type { JobServices } from './job-services.js';

/** How a handler's call ended. */
export type Ending = { value: unknown } | { error: unknown };

/** Decides an attempt's outcome, from how its handler ended and from what it asked for on the way. */
export class OutcomeJudge {
  constructor(
    private readonly services: JobServices,
    private readonly logger: Logger,
    private readonly onError?: OnError,
  ) {}

  decide(attempt: Attempt, ending: Ending, runMs: number, jobs: Failure['jobs']): Outcome {
    const { completion, abortReason, sleepMs, snoozeMs } = attempt;
    const thrown = 'error' in ending ? ending : undefined;

    // A handler that returns after an abort may have stopped halfway.
    if (abortReason) return this.failed(attempt, { thrown: abortReason, jobs }, runMs);
    if (sleepMs !== undefined) {
      return { attempt, kind: 'snoozed', runMs, delayMs: sleepMs < Infinity ? sleepMs : undefined };
    }

    const rolledBack = typeof completion === 'object' ? completion : undefined;
    // A job with only one attempt is never started twice, even through no fault of its own.
    if (rolledBack?.isBlameless && !attempt.failure && attempt.maxAttempts > 1) {
      return { attempt, kind: 'snoozed', runMs, delayMs: snoozeMs ?? 0 };
    }

    const failure = attempt.failure ?? thrown ?? rolledBack;
    if (failure) return this.failed(attempt, { thrown: failure.error, jobs }, runMs);
    if (snoozeMs !== undefined) return { attempt, kind: 'snoozed', runMs, delayMs: snoozeMs };

    const { value } = ending as { value: unknown };
    const result =
      value === undefined ? undefined : this.services.encodeResultOrError(value, attempt);
    return { attempt, kind: 'completed', runMs, result };
  }

  /** For a handler that ends after its `completeWith` has committed. */
  noteLateEnding(attempt: Attempt, ending: Ending, jobs: Failure['jobs']): void {
    if (!('error' in ending)) return;
    const what = `${describe(attempt)} stays completed, but threw after completeWith`;
    const about = { payload: jobs.map((job) => job.payload), fields: fieldsOf(attempt) };
    this.logger.error(describeFailure(what, ending.error, about));
  }

  private failed(attempt: Attempt, failure: Failure, runMs: number): Outcome {
    const error = errorRecord(failure.thrown);
    if (hasCode(attempt.abortReason, 'JOB_CANCELLED')) {
      return { attempt, kind: 'cancelled', runMs, error, delayMs: 0 };
    }
    const { onError } = this;
    if (onError)
      void attempt.run?.asyncContext?.runInAsyncScope(() => this.tell(onError, attempt, failure));
    const hasExpired = hasCode(attempt.abortReason, 'JOB_EXPIRED');
    if (attempt.isLast || hasExpired || error.code === 'PERMANENT_FAILURE') {
      return { attempt, kind: 'dead', runMs, error, failure, delayMs: 0 };
    }
    const delayMs = hasCode(attempt.abortReason, 'SHUTTING_DOWN')
      ? 0
      : retryDelay(
          { queue: attempt.claim.queue, backoff: attempt.backoff },
          attempt.number,
          failure.thrown,
          this.logger,
          failure.jobs,
        );
    return { attempt, kind: 'retried', runMs, error, failure, delayMs };
  }

  /** The outcome does not wait for the hook. */
  private async tell(onError: OnError, attempt: Attempt, { thrown, jobs }: Failure): Promise<void> {
    try {
      await onError(
        thrown,
        (jobs as BaseJob[]).find(({ id }) => id === attempt.shownId)!,
      );
    } catch (error) {
      const about = { payload: jobs.map((job) => job.payload), fields: fieldsOf(attempt) };
      this.logger.error(
        describeFailure(`${describe(attempt)} failed, and so did onError`, error, about),
      );
    }
  }
}
