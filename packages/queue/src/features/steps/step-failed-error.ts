import type { ErrorRecord } from '../../model/error-record.js';
import { PermanentError } from '../../model/permanent-error.js';

/** An error as far as it was stored. Its class is not. */
export function restoredError({ message, ...fields }: ErrorRecord): Error {
  return Object.assign(new Error(message), fields);
}

/**
 * A step has used up its own attempts. It has the last error's message, and that error as its `cause`.
 * Every replay would throw it again, so unless the handler catches it the job is dead.
 */
export class StepFailedError extends PermanentError {
  override name = 'StepFailedError';

  /** @internal */
  constructor(
    readonly step: string,
    readonly attempts: number,
    last: ErrorRecord,
  ) {
    super(last.message, { cause: restoredError(last) });
  }
}
