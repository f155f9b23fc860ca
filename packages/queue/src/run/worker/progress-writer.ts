import { setTimeout as sleep } from 'node:timers/promises';
import { clearTimeout, encodeJson, setTimeout } from '@pg-queue/common';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import type { Attempt } from '../ownership/attempt.js';
import { saveProgress } from './calls.js';

const LIMITS = { subject: 'The progress', maxBytes: 64 * 1024 };
const COOLDOWN_MS = 100;
const FLUSH_TRIES = 4;

/**
 * Stores each job's latest progress: at once after a pause, and otherwise together with all other
 * jobs' ten times a second. Progress is advisory, so a failed write never fails a job.
 */
export class ProgressWriter {
  private readonly unsaved = new Map<Attempt, string>();
  private readonly pauses = new Set<{ attempt: Attempt }>();
  /** The write under way, which says whether it succeeded. */
  private writing?: Promise<boolean>;
  private cooldownTimer?: NodeJS.Timeout;
  private isStopped = false;

  constructor(private readonly database: QueueDatabase) {}

  report(attempt: Attempt, value: unknown): void {
    const json = this.database.charset.escape(encodeJson(value, LIMITS));
    if (attempt.hasOutcome) return;
    attempt.hasUnsavedProgress = true;
    this.unsaved.set(attempt, json);
    this.writeSoon();
  }

  /** The JSON of a job's latest progress, if that may not be stored yet. */
  unsavedOf(attempt: Attempt): string | null {
    return this.unsaved.get(attempt) ?? null;
  }

  /** Stores a job's last progress before the job ends. */
  async flush(attempt: Attempt): Promise<void> {
    await this.writing;
    // A write skips a job that is locked, as it is for a moment when someone begins to watch it.
    for (let tries = 0; tries < FLUSH_TRIES && this.unsaved.has(attempt); tries++) {
      if (tries > 0) await sleep(10 * tries);
      if (!(await (this.writing ?? this.writeAll()))) return;
    }
  }

  /** Keeps a job's progress unwritten until the function that it gives is called. */
  async pause(attempt: Attempt): Promise<() => void> {
    const pause = { attempt };
    this.pauses.add(pause);
    if (attempt.hasUnsavedProgress) await this.writing;
    return () => {
      if (this.pauses.delete(pause) && this.unsaved.has(attempt)) this.writeSoon();
    };
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.cooldownTimer);
  }

  private writeSoon(): void {
    if (!this.writing && !this.cooldownTimer) void this.writeAll();
  }

  private writeAll(): Promise<boolean> {
    clearTimeout(this.cooldownTimer);
    this.cooldownTimer = undefined;
    const paused = new Set([...this.pauses].map(({ attempt }) => attempt));
    const updates = [...this.unsaved].filter(([attempt]) => !paused.has(attempt));
    if (updates.length === 0) return Promise.resolve(true);
    return (this.writing = this.write(updates)
      .then(
        () => true,
        () => false,
      )
      .finally(() => {
        this.writing = undefined;
        for (const attempt of this.unsaved.keys())
          if (attempt.hasOutcome) this.unsaved.delete(attempt);
        if (!this.isStopped)
          this.cooldownTimer = setTimeout(() => void this.writeAll(), COOLDOWN_MS);
      }));
  }

  private async write(all: [Attempt, string][]): Promise<void> {
    const updates = all.filter(([{ claim }]) => !claim.term.isLost);
    const processId = updates[0]?.[0].claim.term.processId;
    if (processId === undefined) return;
    const byId = Object.fromEntries(
      updates.map(([{ id, claim }, json]): [string, [number, string]] => [
        id,
        [claim.ticket, json],
      ]),
    );
    const skipped = new Set(
      await this.database.call(saveProgress, { process: processId, updates: byId }),
    );
    for (const [attempt, json] of updates) {
      if (skipped.has(attempt.id) || this.unsaved.get(attempt) !== json) continue;
      this.unsaved.delete(attempt);
      attempt.hasUnsavedProgress = false;
    }
  }
}
