import { callback, PgQueueError } from '../../../common/src/index.js';
import type { Attempt } from '../job/attempt.js';
import type { JobServices, StoredResult } from '../job/job-services.js';
import { waitForNextRun } from '../steps/wait.js';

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
      const values = [JSON.stringify(result), services.progress.unsavedOf(attempt)];
      await services.writeAsOwner(attempt, 'complete_owned', values, sql);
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
