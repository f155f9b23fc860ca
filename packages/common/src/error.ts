import { withoutQuotedValues } from './database/quoted-values.js';

/** The stable reason carried by every {@link PgQueueError}. */
export type PgQueueErrorCode =
  | 'INVALID_NAME'
  | 'INVALID_OPTION'
  | 'INVALID_PAYLOAD'
  | 'INVALID_RESULT'
  | 'INVALID_FLOW'
  | 'INVALID_STATE'
  | 'PAYLOAD_TOO_LARGE'
  | 'ENCODE_FAILED'
  | 'DECODE_FAILED'
  | 'BACKLOG_FULL'
  | 'NOT_IN_TRANSACTION'
  | 'DUPLICATE_HANDLER'
  | 'SCHEMA_MISMATCH'
  | 'NOTIFICATIONS_UNAVAILABLE'
  | 'MESSAGES_MISSED'
  | 'DATABASE_UNAVAILABLE'
  | 'DATABASE_ERROR'
  | 'POOL_EXHAUSTED'
  | 'OUTCOME_UNKNOWN'
  | 'JOB_NOT_FOUND'
  | 'JOB_DEAD'
  | 'JOB_CANCELLED'
  | 'JOB_TIMEOUT'
  | 'JOB_EXPIRED'
  | 'JOB_LOST'
  | 'LOCK_BUSY'
  | 'LOCK_LOST'
  | 'PERMANENT_FAILURE'
  | 'PUBLISH_FAILED'
  | 'WAIT_TIMEOUT'
  | 'WAIT_ABORTED'
  | 'SHUTTING_DOWN'
  | 'CLOSED';

// The ESM and CommonJS builds have different class objects, so identity rests on a shared symbol.
const BRAND = Symbol.for('nestjs-pg-queue.error');

/** Every error that this package throws. Branch on `code`; the message says what to do. */
export class PgQueueError extends Error {
  override name = 'PgQueueError';

  constructor(
    readonly code: PgQueueErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    Object.defineProperty(this, BRAND, { value: true });
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    if (this !== PgQueueError) return super[Symbol.hasInstance](value);
    return typeof value === 'object' && value !== null && BRAND in value;
  }
}

/** Whether `error` is ours and has this code. */
export function hasCode(error: unknown, code: PgQueueErrorCode): error is PgQueueError {
  return error instanceof PgQueueError && error.code === code;
}

/** An error's message alone. Driver errors also carry query parameters, which must not be logged. */
export function messageOf(error: unknown): string {
  if (typeof error !== 'object' || error === null) return String(error);
  const { message, code } = error as { message?: unknown; code?: unknown };
  // Node reports a refused connection to a name with several addresses by its code only.
  const text = [message, code].find((part) => typeof part === 'string' && part !== '');
  return text ? withoutQuotedValues(text as string, error) : 'an error without a message';
}
