import ms from 'ms';
import { type Duration, duration, integer, shape } from '@pg-queue/common';
import { queueName, type QueueRef, type QueueStats } from '@pg-queue/queue';
import { type Verdict, verdictOf } from './verdict.js';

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
