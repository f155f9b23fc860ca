import { parseJson, PgQueueError } from '@pg-queue/common';
import { PermanentError } from '../../model/permanent-error.js';
import { assertDecoded } from '../../run/worker/assert-decoded.js';
import type { JobContext } from '../../run/worker/running-job.js';
import { readFlowInputs } from './calls.js';

/** They arrive as one string, and Node cannot make one of 512 MiB. */
const MOST_BYTES = 256 * 2 ** 20;

/** The results of the jobs that a flow job came after, by name. */
export async function flowInputs({ attempt, services }: JobContext): Promise<object> {
  if (!attempt.inFlow && !attempt.compensatesId) {
    const message = `Job ${attempt.id} has no inputs: it was not enqueued by enqueueFlow.`;
    throw new PgQueueError('INVALID_STATE', message);
  }
  const inputs = await services.read(attempt, readFlowInputs, {
    id: attempt.shownId,
    mostBytes: MOST_BYTES,
  });
  if (!inputs) {
    throw new PermanentError(
      `The inputs of job ${attempt.id} are past the limit of ${MOST_BYTES} bytes. Store the data elsewhere and return its keys.`,
    );
  }
  return Object.fromEntries(
    inputs.map(([name, json, error]) => {
      assertDecoded(attempt, error ?? json, `The input "${name}"`);
      // Going on without it would compute a wrong answer, and no retry can bring it back.
      if (error) throw new PermanentError(`The input "${name}" is missing. ${error}`);
      return [name, json ? parseJson(json) : undefined];
    }),
  );
}
