import { PgQueueError } from '../../../common/src/index.js';
import type { Attempt } from '../job/attempt.js';
import type { JobServices } from '../job/job-services.js';
import { PermanentError } from '../job/permanent-error.js';

/** A row of flow-inputs.sql. */
type Input = [name: string, result?: unknown, error?: string];

/** The results of the jobs that a flow job came after, by name. */
export async function flowInputs(attempt: Attempt, services: JobServices): Promise<object> {
  if (!attempt.inFlow) {
    const message = `Job ${attempt.id} has no inputs: it was not enqueued by enqueueFlow.`;
    throw new PgQueueError('INVALID_STATE', message);
  }
  const inputs = await services.read<Input[]>(attempt, 'flow_inputs', [attempt.id]);
  return Object.fromEntries(
    inputs.map(([name, result, error]) => {
      // Going on without it would compute a wrong answer, and no retry can bring it back.
      if (error) throw new PermanentError(`The input "${name}" is missing. ${error}`);
      return [name, result];
    }),
  );
}
