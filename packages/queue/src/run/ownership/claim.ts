import { performance, type TextRow } from '@pg-queue/common';
import type { Attempt } from './attempt.js';
import type { LeaseTerm } from './lease-term.js';

/** One batch of jobs, owned under one ticket. Times are on `performance.now()`. */
export class Claim {
  readonly ticket: number;
  attempts: Attempt[] = [];
  /** Attempts whose outcome the database does not have yet. */
  unrecorded = 0;
  sentAt = performance.now();
  receivedAt = 0;
  /** The database's clock at the claim, in epoch microseconds. */
  claimedAtMicros = 0;
  /** Whether one of its jobs is in a flow. */
  hasFlowJobs = false;
  /** Jobs that have not started by then are handed back. */
  startBy = 0;
  /** Its jobs start without waiting for a batch to fill. */
  isUrgent = false;
  /** Which workers to wake when one of its jobs ends, because that may let another job start. */
  wakes: 'nobody' | 'here' | 'everywhere' = 'nobody';
  onClose?: () => void;

  constructor(
    readonly term: LeaseTerm,
    readonly queue: string,
  ) {
    this.ticket = term.nextTicket();
    term.openClaims.add(this);
  }

  /** In epoch milliseconds. */
  get claimedAt(): number {
    return Math.round(this.claimedAtMicros / 1000);
  }

  /** The database's clock, or behind it by the time that the claim's reply took. */
  now(): number {
    return this.claimedAtMicros / 1000 + performance.now() - this.receivedAt;
  }

  /** Moves payloads from the further rows of claim-jobs.sql to their attempts. Gives their size. */
  addLargePayloads(rows: readonly TextRow[]): number {
    if (rows.length === 0) return 0;
    const attempts = new Map(this.attempts.map((attempt) => [attempt.id, attempt]));
    let size = 0;
    for (const row of rows) {
      // Left in its row, a payload would outlive its job until the next full garbage collection.
      const json = row.pop() as string;
      (attempts.get(row[0] as string) as Attempt).payloadJson = json;
      size += json.length;
    }
    return size;
  }

  close(): void {
    if (this.term.openClaims.delete(this)) this.onClose?.();
  }
}
