import { PgQueueError, type PgQueueErrorCode } from '@pg-queue/common';

/** An indicator's answer, before it is put in the terms of one Terminus version. */
export interface Verdict {
  status: 'up' | 'degraded' | 'down';
  details: Record<string, unknown>;
}

/** Down for any of `failures`, degraded for any of `warnings`, with all of them as the message. */
export function verdictOf(
  failures: readonly string[],
  warnings: readonly string[],
  details: Verdict['details'] = {},
): Verdict {
  const message = [...failures, ...warnings].join(' ');
  if (!message) return { status: 'up', details };
  return { status: failures.length > 0 ? 'down' : 'degraded', details: { message, ...details } };
}

const EXPLANATIONS: Partial<Record<PgQueueErrorCode, string>> = {
  WAIT_TIMEOUT: 'Postgres did not answer in time.',
  POOL_EXHAUSTED: 'Every connection of the pool is busy.',
  OUTCOME_UNKNOWN: 'The connection to Postgres failed.',
  DATABASE_UNAVAILABLE: 'Postgres cannot be reached, or is read-only.',
  CLOSED: 'The DataSource or pool is not connected.',
};

/** Health endpoints are often public, and a driver's own message names hosts and roles. */
export function explain(error: unknown): string {
  if (!(error instanceof PgQueueError)) return 'The check failed.';
  const sqlState = (error.cause as { code?: string } | undefined)?.code;
  return EXPLANATIONS[error.code] ?? `The check failed (${sqlState ?? error.code}).`;
}
