import { describeFailure, LogEntry, type LogFields, type Logger } from '@pg-queue/common';
import { type Attempt, describe } from '../ownership/attempt.js';
import type { Outcome } from './outcome.js';

const WINDOW_MS = 10_000;
/** In one window: the entries for one queue's errors of one type, and the entries of one level. */
const MOST_ALIKE = 5;
const MOST_ENTRIES = 25;

/** The fields by which a JSON logger's entries about a job are found. */
export function fieldsOf({ claim, id, number, maxAttempts, group, kind }: Attempt): LogFields {
  return { queue: claim.queue, kind, jobId: id, attempt: number, maxAttempts, group };
}

/** Logs each failed attempt in full, up to a limit in each window, and then only counts them. */
export class FailureReporter {
  private timer?: NodeJS.Timeout;
  private readonly written = new Map<string, number>();
  private readonly unwritten = new Map<string, { retried: number; dead: number }>();

  constructor(private readonly logger: Logger) {}

  report(outcomes: readonly Outcome[]): void {
    for (const { attempt, kind, error, failure } of outcomes) {
      if (!error || !failure || (kind !== 'dead' && kind !== 'retried')) continue;
      this.timer ??= setTimeout(() => this.flush(), WINDOW_MS).unref();
      if (!this.shouldLog(attempt.claim.queue, kind, error.code ?? error.name)) continue;

      const end = kind === 'dead' ? 'is dead' : 'will be retried';
      const entry = describeFailure(
        `${describe(attempt)} failed attempt ${attempt.number} of ${attempt.maxAttempts}, and ${end}`,
        failure.thrown,
        { payload: failure.jobs.map((job) => job.payload), fields: fieldsOf(attempt) },
      );
      this.logger[kind === 'dead' ? 'error' : 'warn'](entry);
    }
  }

  /** Ends the window, with one entry for each queue that had more failures than were written. */
  flush(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    for (const [queue, { retried, dead }] of this.unwritten) {
      const message =
        `${retried + dead} more attempts of "${queue}" failed within ${WINDOW_MS / 1000} s: ` +
        `${retried} will be retried and ${dead} are dead. Their errors are stored with their jobs.`;
      this.logger[dead > 0 ? 'error' : 'warn'](new LogEntry(message, { queue, retried, dead }));
    }
    this.written.clear();
    this.unwritten.clear();
  }

  /**
   * Counts a failure, and says whether it gets a log entry. Retries and deaths have a limit each.
   */
  private shouldLog(queue: string, kind: 'retried' | 'dead', errorType: string): boolean {
    const key = `${kind} ${queue} ${errorType}`;
    const [alike = 0, all = 0] = [this.written.get(key), this.written.get(kind)];
    if (alike < MOST_ALIKE && all < MOST_ENTRIES) {
      this.written.set(key, alike + 1).set(kind, all + 1);
      return true;
    }
    const counts = this.unwritten.get(queue) ?? { retried: 0, dead: 0 };
    counts[kind]++;
    this.unwritten.set(queue, counts);
    return false;
  }
}
