import ms from 'ms';
import {
  type Duration,
  duration,
  integer,
  PgQueueError,
  type PgQueueErrorCode,
  shape,
} from '@pg-queue/common';
import { queueName, type QueueRef, type QueueStats } from '@pg-queue/queue';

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

/** Options of the `queue` indicator. */
export interface QueueHealthOptions {
  queue: QueueRef;
  /** Down once a due job has waited longer than this, for a worker or behind its ordering key. Default `'5m'`. */
  maxLag?: Duration;
  /** Down with more dead jobs than this. By default any number is fine. */
  maxDead?: number;
}

export const queueHealthOptions = shape(
  {
    queue: queueName,
    maxLag: duration(),
    maxDead: integer(0, Number.MAX_SAFE_INTEGER),
  },
  ['queue'],
);

export function queueVerdict(
  stats: QueueStats,
  { maxLag = 300_000, maxDead = Infinity }: { maxLag?: number; maxDead?: number },
): Verdict {
  const failures: string[] = [];
  const warnings: string[] = [];
  if (stats.paused) warnings.push('The queue is paused.');
  // Jobs wait in a paused queue because someone wants them to.
  else if (stats.lagMs > maxLag) {
    failures.push(
      `A due job has waited ${ms(stats.lagMs)}, over ${ms(maxLag)}. "npx pg-queue status" says why.`,
    );
  }
  if (stats.dead > maxDead) failures.push(`${stats.dead} jobs are dead, over ${maxDead}.`);
  if (!stats.served)
    warnings.push('The queue is unserved: no running process has a handler for it.');
  return verdictOf(failures, warnings, { ...stats });
}
