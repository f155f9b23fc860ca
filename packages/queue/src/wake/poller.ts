import { type Logger, performance } from '../../../common/src/index.js';
import type { Claimer } from '../claim/claimer.js';
import type { Cursor } from '../claim/cursors.js';
import { REPLY_TIMEOUT_MS } from '../database/pool-executor.js';
import type { QueueDatabase } from '../database/queue-database.js';
import { Loop } from '../engine/loop.js';
import type { LeaseTerm } from '../lease/lease-term.js';
import type { Lease } from '../lease/lease.js';
import type { Signals } from './signals.js';

type Found = [queue: string, dueInMs: number, fronts: Record<string, Cursor> | null];

/** An old snapshot makes each poll slower. Polls then get rarer, to stay within this share of time. */
const TIME_BUDGET = 0.04;
const LONGEST_BUDGET_WAIT_MS = 20_000;

/** Sweeps all of a process's queues from the front, so that jobs run with every notification lost. */
export function createPoller(
  claimers: ReadonlyMap<string, Claimer>,
  deps: { database: QueueDatabase; lease: Lease; signals: Signals; logger: Logger },
): Loop {
  const { database, lease, signals, logger } = deps;
  // The lower of two, so that one poll that waited for the pool does not delay the next.
  let lastCostMs = 0;
  let checkedForStuckAt = 0;

  /** Keeps looking until the last unheard claim, if it is still there, is old enough to be found. */
  const endStuckClaims = async ({ processId, unheardAt }: LeaseTerm): Promise<void> => {
    if (unheardAt === undefined || checkedForStuckAt > unheardAt + 2 * REPLY_TIMEOUT_MS) return;
    const now = performance.now();
    await database.call('end_stuck_claims', [processId, REPLY_TIMEOUT_MS]);
    checkedForStuckAt = now;
  };

  const run = async (): Promise<number> => {
    const { term } = lease;
    if (!term) return Math.min(signals.pollMs, 250);
    await endStuckClaims(term);
    const startedAt = performance.now();
    const queues = JSON.stringify([...claimers.keys()]);
    const found = await database.call<Found[]>('poll', [queues, ...term.knownClaims()], {
      outlastsRoleTimeout: true,
    });
    for (const [queue, dueInMs, fronts] of found) {
      claimers.get(queue)?.cursors.sweep(fronts ?? {});
      claimers.get(queue)?.wakeIn(dueInMs);
    }
    const costMs = performance.now() - startedAt;
    const budgetWaitMs = Math.min(costMs, lastCostMs) / TIME_BUDGET;
    lastCostMs = costMs;
    return Math.max(signals.pollMs, Math.min(budgetWaitMs, LONGEST_BUDGET_WAIT_MS));
  };
  return new Loop({ name: 'Polling for jobs', logger, retryMs: 500, run });
}
