import { isEncoded, isEncodedJson, undecodable } from '../../model/codec.js';
import type { Attempt } from '../ownership/attempt.js';

/**
 * Keeps a value's JSON, or an error's text, from the handler if the store could not decode it. It aborts the
 * attempt, so that no `catch` can mistake this for a failure of the work.
 */
export function assertDecoded(
  attempt: Attempt,
  read: string | null | undefined,
  subject: string,
): void {
  if (!isEncoded(read) && !isEncodedJson(read)) return;
  const error = undecodable(subject);
  attempt.abort(error);
  throw error;
}
