import { PgQueueError, type PgQueueErrorCode } from '@pg-queue/common';

/** A request that is turned down, with what to tell the viewer. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export const DENIED =
  'Access is denied. Sign in, or open the whole address that you were given, with its token.';

const STATUSES: Partial<Record<PgQueueErrorCode, number>> = {
  INVALID_NAME: 400,
  INVALID_OPTION: 400,
  JOB_NOT_FOUND: 404,
  INVALID_STATE: 409,
  BACKLOG_FULL: 409,
  PAYLOAD_TOO_LARGE: 413,
  DATABASE_UNAVAILABLE: 503,
  POOL_EXHAUSTED: 503,
  WAIT_TIMEOUT: 503,
  OUTCOME_UNKNOWN: 503,
  SCHEMA_MISMATCH: 503,
};

/** Undefined for an error that nobody expected, whose message may quote a redacted value. */
export function refusalFor(error: unknown): Refusal | undefined {
  if (error instanceof Refusal) return error;
  const status = error instanceof PgQueueError ? STATUSES[error.code] : undefined;
  return status ? new Refusal(status, (error as Error).message) : undefined;
}
