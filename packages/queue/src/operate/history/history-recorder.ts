import type { Observable } from 'rxjs';
import { type Logger, Loop } from '@pg-queue/common';
import type { Outcome } from '../../run/finish/outcome.js';
import type { Claim } from '../../run/ownership/claim.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { recordHistory } from './calls.js';

/** One queue's attempts in one bucket, as record_history reads them. */
interface Tally {
  queue: string;
  /** The start of the bucket, in epoch seconds on the database's clock. */
  second: number;
  completed: number;
  retried: number;
  dead: number;
  attempts: number;
  waitMs: number;
  longestWaitMs: number;
  runMs: number;
}

const BUCKET_SECONDS = 10;
const FLUSH_MS = 4000;

/** Adds up this process's outcomes in memory, and stores the sums every few seconds. */
export class HistoryRecorder extends Loop {
  private readonly pending = new Map<string, Tally>();

  constructor(
    private readonly database: QueueDatabase,
    outcomes$: Observable<readonly Outcome[]>,
    logger: Logger,
  ) {
    super({
      name: 'Recording the history',
      logger,
      retryMs: FLUSH_MS,
      run: () => this.flush().then(() => FLUSH_MS),
    });
    outcomes$.subscribe((outcomes) => this.add(outcomes));
  }

  /** Stores what is left, if the database is there. */
  override async stop(): Promise<void> {
    await super.stop();
    await this.flush().catch(() => undefined);
  }

  private add(outcomes: readonly Outcome[]): void {
    let claim: Claim | undefined;
    let tally!: Tally;
    for (const { attempt, kind, runMs } of outcomes) {
      if (kind === 'released') continue;
      // Outcomes come in runs from one claim, so a job costs a few additions and no lookup.
      if (attempt.claim !== claim) tally = this.tallyFor((claim = attempt.claim));
      const waitMs = Math.max(0, claim.claimedAt - attempt.dueAt);
      tally.attempts++;
      tally.waitMs += waitMs;
      tally.runMs += runMs;
      if (waitMs > tally.longestWaitMs) tally.longestWaitMs = waitMs;
      if (kind === 'completed') tally.completed++;
      else if (kind === 'retried' || kind === 'dead') tally[kind]++;
    }
  }

  /** Sums that fail to be stored are dropped: the write may have happened, and must not count twice. */
  private async flush(): Promise<void> {
    if (this.pending.size === 0) return;
    const tallies = JSON.stringify([...this.pending.values()]);
    this.pending.clear();
    await this.database.call(recordHistory, { tallies });
  }

  private tallyFor({ queue, claimedAt, receivedAt }: Claim): Tally {
    const now = claimedAt + performance.now() - receivedAt;
    const second = Math.floor(now / 1000 / BUCKET_SECONDS) * BUCKET_SECONDS;
    const key = `${second} ${queue}`;
    const counts = { completed: 0, retried: 0, dead: 0, attempts: 0 };
    const times = { waitMs: 0, longestWaitMs: 0, runMs: 0 };
    const tally = this.pending.get(key) ?? { queue, second, ...counts, ...times };
    this.pending.set(key, tally);
    return tally;
  }
}
