import { performance, type TextRow } from '../../../common/src/index.js';
import type { Attempt } from '../job/attempt.js';
import type { LeaseTerm } from '../lease/lease-term.js';
import type { CursorState } from './cursors.js';

/** A job as take-jobs.sql encodes it. */
export type ClaimedRow = [
  id: string,
  attempt: number,
  ageMicros: number,
  /** In epoch milliseconds, or 0 if it was due when it was created. */
  dueAt: number,
  /** Null too for a large one, which comes apart. */
  payload: unknown,
  extras?: [
    group: string,
    orderingKey: string | null,
    maxAttempts?: number | null,
    meta?: Record<string, string> | null,
    inFlow?: boolean,
    hasSteps?: boolean | null,
  ],
];

/** What claim-jobs.sql says besides the jobs. */
export interface ClaimReply {
  cursors: CursorState;
  /** Another claim would probably find more. */
  more: boolean;
  /** The batch stopped at the byte budget, or before a job that needs a free slot. */
  cut: boolean;
  /** When a job comes due, or a pause or rate limit ends. */
  nextInMs: number | null;
  /** How long it took to find that limits and pauses let nothing start, if that was long. */
  wastedMs: number | null;
  suspects: boolean;
  /** For a claim of suspects; see lock-suspects.sql. */
  doubt: number | null;
  /** A concurrency limit applies, so finishing these jobs makes room for others. */
  limited: boolean | null;
  /** The jobs were counted against a rate limit. */
  rated: boolean;
  /** The database's clock, in epoch microseconds. */
  now: number;
}

/** One batch of jobs, owned under one ticket. Times are on `performance.now()`. */
export class Claim {
  readonly ticket: number;
  attempts: Attempt[] = [];
  /** Attempts whose outcome the database does not have yet. */
  unrecorded = 0;
  readonly sentAt = performance.now();
  receivedAt = 0;
  /** The database's clock at the claim, in epoch microseconds. */
  claimedAtMicros = 0;
  /** Whether one of its jobs is in a flow. */
  hasFlowJobs = false;
  /** Jobs that have not started by then are handed back. */
  startBy = 0;
  /** Its jobs start without waiting for a batch to fill. */
  isUrgent = false;
  /** Who may have new work when one of its jobs ends. */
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
