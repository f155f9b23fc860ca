import { clearTimeout, encodeJson, setTimeout } from '@pg-queue/common';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import type { Attempt } from '../ownership/attempt.js';
import { BackgroundWriter } from '../ownership/background-writer.js';
import { saveProgress } from './calls.js';

const LIMITS = { subject: 'The progress', maxBytes: 64 * 1024 };
const COOLDOWN_MS = 100;

/**
 * Stores each job's latest progress: at once after a pause, and otherwise together with all other
 * jobs' ten times a second.
 */
export class ProgressWriter extends BackgroundWriter<string> {
  private cooldownTimer?: NodeJS.Timeout;

  constructor(private readonly database: QueueDatabase) {
    super();
  }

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

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.cooldownTimer);
  }

  protected writeSoon(): void {
    if (!this.writing && !this.cooldownTimer) void this.write();
  }

  protected write(): Promise<boolean> {
    clearTimeout(this.cooldownTimer);
    this.cooldownTimer = undefined;
    const updates = this.writable();
    if (updates.length === 0) return Promise.resolve(true);
    return (this.writing = this.send(updates)
      .then(
        () => true,
        () => false,
      )
      .finally(() => {
        this.writing = undefined;
        for (const attempt of this.unsaved.keys())
          if (attempt.hasOutcome) this.unsaved.delete(attempt);
        if (!this.isStopped) this.cooldownTimer = setTimeout(() => void this.write(), COOLDOWN_MS);
      }));
  }

  private async send(all: [Attempt, string][]): Promise<void> {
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
