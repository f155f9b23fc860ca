import { clip, invalidOption, performance, setTimeout } from '@pg-queue/common';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import type { Attempt } from '../ownership/attempt.js';
import { BackgroundWriter } from '../ownership/background-writer.js';
import { saveLogLines, type SentLine } from './calls.js';

const LONGEST_LINE = 2000;
const MOST_LINES = 500;
const LINES_IN_A_WRITE = 2000;
const GATHER_MS = 100;

interface Line {
  position: number;
  loggedAt: number;
  json: string;
}

/** Stores the lines of all this process's jobs together: ten times a second, and when a run ends. */
export class LogWriter extends BackgroundWriter<Line[]> {
  private timer?: NodeJS.Timeout;

  constructor(private readonly database: QueueDatabase) {
    super();
  }

  add(attempt: Attempt, message: unknown): void {
    if (typeof message !== 'string') throw invalidOption('The message of job.log', 'text', message);
    if (this.isStopped) return;
    const json = this.database.charset.escape(JSON.stringify(clip(message, LONGEST_LINE)));
    const lines = this.unsaved.get(attempt) ?? [];
    lines.push({ position: ++attempt.linesLogged, loggedAt: performance.now(), json });
    if (lines.length > MOST_LINES) lines.shift();
    this.unsaved.set(attempt, lines);
    this.writeSoon();
  }

  /** Writes what is left, and nothing after that. */
  async stop(): Promise<void> {
    this.isStopped = true;
    await this.writing;
    await this.write();
  }

  protected writeSoon(): void {
    if (this.isStopped || this.unsaved.size === 0) return;
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      void this.write();
    }, GATHER_MS).unref();
  }

  protected write(): Promise<boolean> {
    return (this.writing ??= this.send().finally(() => {
      this.writing = undefined;
      this.writeSoon();
    }));
  }

  private async send(): Promise<boolean> {
    const sent = new Map<Attempt, number>();
    const lines: SentLine[] = [];
    for (const [attempt, own] of this.writable()) {
      if (lines.length >= LINES_IN_A_WRITE) break;
      lines.push(...own.map((line) => sentLine(attempt, line)));
      sent.set(attempt, attempt.linesLogged);
    }
    if (lines.length === 0) return true;
    try {
      const skipped = new Set(await this.database.call(saveLogLines, { lines, most: MOST_LINES }));
      for (const [attempt, last] of sent)
        this.keepAfter(attempt, skipped.has(attempt.shownId) ? 0 : last);
      return true;
    } catch {
      // Lines that can never be written must not pile up.
      for (const attempt of sent.keys()) if (attempt.hasOutcome) this.unsaved.delete(attempt);
      return false;
    }
  }

  /** What is left goes to the back, so that busy jobs cannot keep the others out of a write. */
  private keepAfter(attempt: Attempt, saved: number): void {
    const left = this.unsaved.get(attempt)?.filter(({ position }) => position > saved) ?? [];
    this.unsaved.delete(attempt);
    if (left.length > 0) this.unsaved.set(attempt, left);
  }
}

/** A compensating job's lines go to the failed job, since it is not kept itself once it has completed. */
function sentLine(
  { shownId: id, number, claim }: Attempt,
  { position, loggedAt, json }: Line,
): SentLine {
  return {
    ...{ id, position, attempt: number, process: claim.term.processId, ticket: claim.ticket },
    ageMs: Math.round(performance.now() - loggedAt),
    message: json,
  };
}
