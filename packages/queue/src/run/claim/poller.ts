import { type Logger, Loop, performance } from '@pg-queue/common';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { REPLY_TIMEOUT_MS } from '../../store/pool/pool-executor.js';
import type { Signals } from '../../store/signals/signals.js';
import { endStuckClaims } from '../ownership/calls.js';
import type { LeaseTerm } from '../ownership/lease-term.js';
import type { Lease } from '../ownership/lease.js';
import { poll } from './calls.js';
import type { Claimer } from './claimer.js';

/** An old snapshot makes each poll slower. Polls then get rarer, to stay within this share of time. */
const TIME_BUDGET = 0.04;
const LONGEST_BUDGET_WAIT_MS = 20_000;

/**
 * Reads all of a process's queues from their fronts, so that jobs run with every notification lost.
 */
export function createPoller(
  workers: ReadonlyMap<string, { claimer: Claimer }>,
  deps: { database: QueueDatabase; lease: Lease; signals: Signals; logger: Logger },
): Loop {
  const { database, lease, signals, logger } = deps;
  // The budget uses the cheaper of the last two polls, so one that waited for the pool delays
  // nothing.
  let lastCostMs = 0;
  let checkedForStuckAt = 0;

  /**
   * Ends backends that are stuck sending a claim's reply. It checks at each poll after an unheard
   * claim, until that claim would be old enough to count as stuck.
   */
  const endStuck = async ({ processId, unheardAt }: LeaseTerm): Promise<void> => {
    if (unheardAt === undefined || checkedForStuckAt > unheardAt + 2 * REPLY_TIMEOUT_MS) return;
    const now = performance.now();
    await database.call(endStuckClaims, { process: processId, ageMs: REPLY_TIMEOUT_MS });
    checkedForStuckAt = now;
  };

  const run = async (): Promise<number> => {
    const { term } = lease;
    if (!term) return Math.min(signals.pollMs, 250);
    await endStuck(term);
    const startedAt = performance.now();
    const queues = [...workers.keys()];
    const kinds = Object.fromEntries(
      queues.map((queue) => [queue, workers.get(queue)?.claimer.roster?.kinds]),
    );
    const found = await database.call(poll, { queues, kinds, ...term.knownClaims() });
    for (const [queue, dueInMs, fronts] of found) {
      workers.get(queue)?.claimer.cursors.rewindToFronts(fronts ?? {});
      workers.get(queue)?.claimer.wakeIn(dueInMs);
    }
    const costMs = performance.now() - startedAt;
    const budgetWaitMs = Math.min(costMs, lastCostMs) / TIME_BUDGET;
    lastCostMs = costMs;
    return Math.max(signals.pollMs, Math.min(budgetWaitMs, LONGEST_BUDGET_WAIT_MS));
  };
  return new Loop({ name: 'Polling for jobs', logger, retryMs: 500, run });
}
