import { callback, PgQueueError } from '../../../common/src/index.js';
import type { Attempt } from '../job/attempt.js';
import { assertAwake, type JobServices } from '../job/job-services.js';

/** Commits a handler's writes together with its job's completion, or neither. */
export async function completeWith<T>(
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
  assertAwake(attempt);
  attempt.completion = 'pending';

  const committing = services
    .transact(attempt, async (manager, sql) => {
      const value = await work(manager);
      const result = services.encodeResultOrError(value, attempt);
      const values = [JSON.stringify(result), services.progress.unsavedOf(attempt)];
      await services.writeAsOwner(attempt, 'complete_owned', values, sql);
      return value;
    })
    .then(
      (value) => {
        attempt.completion = 'committed';
        return value;
      },
      (error: unknown) => {
        attempt.completion = { error };
        throw error;
      },
    );
  attempt.awaitWrite(committing);
  return committing;
}
