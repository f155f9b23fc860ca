import { setTimeout as sleep } from 'node:timers/promises';
import { clip, invalidOption, performance, setTimeout } from '@pg-queue/common';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import type { Attempt } from '../ownership/attempt.js';
import { saveLogLines, type SentLine } from './calls.js';

const LONGEST_LINE = 2000;
const MOST_LINES = 500;
const LINES_IN_A_WRITE = 2000;
const GATHER_MS = 100;
const FLUSH_TRIES = 4;

interface Line {
  position: number;
  loggedAt: number;
  json: string;
}

/**
 * Stores the lines of all this process's jobs together: ten times a second, and when a run ends. A
 * log is advisory, so a failed write never fails a job.
 */
export class LogWriter {
  private readonly unsaved = new Map<Attempt, Line[]>();
  private readonly pauses = new Set<{ attempt: Attempt }>();
  /** The write under way, which says whether it succeeded. */
  private writing?: Promise<boolean>;
  private timer?: NodeJS.Timeout;
  private isStopped = false;

  constructor(private readonly database: QueueDatabase) {}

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

  /** Stores a job's last lines before the job ends. */
  async flush(attempt: Attempt): Promise<void> {
    // The jobs that end during one write share the next.
    await this.writing;
    for (let tries = 0; tries < FLUSH_TRIES && this.unsaved.has(attempt); tries++) {
      if (tries > 0) await sleep(10 * tries);
      if (!(await this.write())) return;
    }
  }

  /** Keeps a job's lines unwritten until the function that it gives is called. */
  async pause(attempt: Attempt): Promise<() => void> {
    const pause = { attempt };
    this.pauses.add(pause);
    if (this.unsaved.has(attempt)) await this.writing;
    return () => void this.pauses.delete(pause);
  }

  /** Writes what is left, and nothing after that. */
  async stop(): Promise<void> {
    this.isStopped = true;
    await this.writing;
    await this.write();
  }

  private writeSoon(): void {
    if (this.isStopped || this.unsaved.size === 0) return;
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      void this.write();
    }, GATHER_MS).unref();
  }

  private write(): Promise<boolean> {
    return (this.writing ??= this.send().finally(() => {
      this.writing = undefined;
      this.writeSoon();
    }));
  }

  private async send(): Promise<boolean> {
    const paused = new Set([...this.pauses].map(({ attempt }) => attempt));
    const sent = new Map<Attempt, number>();
    const lines: SentLine[] = [];
    for (const [attempt, own] of this.unsaved) {
      if (lines.length >= LINES_IN_A_WRITE) break;
      if (paused.has(attempt)) continue;
      lines.push(...own.map((line) => sentLine(attempt, line)));
      sent.set(attempt, attempt.linesLogged);
    }
    if (lines.length === 0) return true;
    try {
      const skipped = new Set(await this.database.call(saveLogLines, { lines, most: MOST_LINES }));
      for (const [attempt, last] of sent)
        this.keepAfter(attempt, skipped.has(attempt.id) ? 0 : last);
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

function sentLine({ id, number, claim }: Attempt, { position, loggedAt, json }: Line): SentLine {
  return {
    ...{ id, position, attempt: number, process: claim.term.processId, ticket: claim.ticket },
    ageMs: Math.round(performance.now() - loggedAt),
    message: json,
  };
}
