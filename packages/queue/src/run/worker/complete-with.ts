import { callback, PgQueueError } from '@pg-queue/common';
import type { StoredResult } from '../../model/stored-result.js';
import type { Attempt } from '../ownership/attempt.js';
import { completeOwned } from './calls.js';
import type { JobServices } from './job-services.js';
import { waitForNextRun } from './wait.js';

/** Commits a handler's writes together with its job's completion, or neither. */
export function completeWith<T>(
  attempt: Attempt,
  services: JobServices,
  work: (manager: unknown) => T | Promise<T>,
): Promise<T> {
  const isFirst = attempt.completion === undefined;
  const completing = commit(attempt, services, work);
  // Its failure fails the attempt, so a handler that does not await it leaves no rejection unhandled.
  if (isFirst && attempt.completion) attempt.awaitWrite(completing);
  return completing;
}

async function commit<T>(
  attempt: Attempt,
  services: JobServices,
  work: (manager: unknown) => T | Promise<T>,
): Promise<T> {
  callback()(work, 'The argument of job.completeWith');
  if (attempt.completion) {
    throw new PgQueueError(
      'INVALID_STATE',
      `completeWith was already called for job ${attempt.id}.`,
    );
  }
  if (attempt.sleepMs !== undefined) return waitForNextRun();
  attempt.assertActive();
  attempt.completion = 'pending';

  let result: StoredResult = null;
  try {
    const value = await services.transactions.run(attempt, async (manager, sql) => {
      const value = await work(manager);
      result = services.encodeResultOrError(value, attempt);
      const progress = services.progress.unsavedOf(attempt);
      await services.writeAsOwner(attempt, completeOwned, { result, progress }, sql);
      return value;
    });
    attempt.completion = 'committed';
    attempt.run?.committed(attempt, result);
    return value;
  } catch (error) {
    attempt.completion = { error };
    throw error;
  }
}
