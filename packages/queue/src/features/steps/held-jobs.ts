import { type Logger, Loop, performance } from '@pg-queue/common';
import type { FeatureFacts, Finding } from '../../run/feature.js';
import { type Attempt, describe } from '../../run/ownership/attempt.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { rouseHeldJobs } from './calls.js';
import { HOLD } from './entry.js';
import type { Mismatch } from './journal-calls.js';
import type { Journal } from './journal.js';

declare module '../../run/feature.js' {
  interface FeatureFacts {
    /** How many jobs of each queue are held, of the first 10,000. Empty while `tables` is null. */
    heldJobs: { queue: string; count: number }[];
  }
  interface FeatureChecks {
    held: true;
  }
}

export function heldFindings({ heldJobs }: FeatureFacts): Finding[] {
  return heldJobs.map(({ queue, count }) => ({
    check: 'held',
    level: 'warning',
    message: `The code of the queue "${queue}" does not fit the stored steps of its jobs. Jobs held: ${count}.`,
    advice:
      'The log and "npx pg-queue job" name the steps. Roll back, or give the new step added or renamedFrom.',
  }));
}

/** A held job is tried again after a share of the time since it was held, or since the last boot. */
const AGAIN = { leastMs: 3000, share: 0.5, mostMs: 600_000 };
const LOG_EVERY_MS = 60_000;

/** What is wrong, and what lifts the hold. */
export function explainHold({ stored, called, reason }: Mismatch): string {
  return {
    new: `its code would start "${called}" before the stored "${stored}". Give "${called}" the option added or renamedFrom, or keep the old way for older job.version`,
    added: `its code would add "${called}" in the place of the stored "${stored}", which was added too. Give "${called}" the option renamedFrom, or if it is another step, besides: ['${stored}']`,
    kind: `its code uses the stored name "${stored}" for another kind of call. Give the new one its own name`,
    removed: `its code goes on to "${called}" without the stored "${stored}", which may have to be compensated. Keep that step for older job.version`,
    errorClass: `its code does not come to the stored "${stored}" after the error of "${called}", whose class is not known. List the class in that step's errors`,
  }[reason];
}

/** Jobs whose code does not fit their journals. They wait for other code, and use no attempt. */
export class HeldJobs {
  readonly loop: Loop;
  private readonly unroused = new Set<string>();
  private readonly loggedAt = new Map<string, number>();

  constructor(
    database: QueueDatabase,
    private readonly logger: Logger,
    isWorked: (queue: string) => boolean,
  ) {
    const run = async (): Promise<number> => {
      const queues = [...this.unroused];
      const given = queues.filter(isWorked);
      const roused = given.length > 0 ? await database.call(rouseHeldJobs, { queues: given }) : 0;
      if (roused > 0) return 0;
      for (const queue of queues) this.unroused.delete(queue);
      return Infinity;
    };
    this.loop = new Loop({ name: 'Waking held jobs', logger, run });
  }

  /** A new handler may be the one with that code, so all of its queue's held jobs are tried. */
  rouse(queue: string): void {
    this.unroused.add(queue);
    this.loop.trigger();
  }

  /** Notes the hold in the journal, and gives the wait until the job is tried again. */
  add(attempt: Attempt, journal: Journal, mismatch: Mismatch): number {
    const now = attempt.claim.now();
    const result = JSON.stringify(mismatch);
    const before = journal.entries.get(HOLD);
    const isSame = before?.state === 'open' && before.result === result;
    if (!isSame) journal.writer.note(HOLD, { state: 'open', result, dueAt: now });

    // One deploy may hold a great many.
    const { queue } = attempt.claim;
    if (performance.now() - (this.loggedAt.get(queue + result) ?? -Infinity) > LOG_EVERY_MS) {
      if (this.loggedAt.size >= 100) this.loggedAt.clear();
      this.loggedAt.set(queue + result, performance.now());
      this.logger.warn(`${describe(attempt)} is held: ${explainHold(mismatch)}.`);
    }
    const heldMs = isSame ? now - (before.dueAt ?? now) : 0;
    return Math.ceil(Math.min(AGAIN.mostMs, Math.max(AGAIN.leastMs, AGAIN.share * heldMs)));
  }
}
