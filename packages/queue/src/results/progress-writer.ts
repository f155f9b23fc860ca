import { encodeJson, type Executor } from '../../../common/src/index.js';
import type { QueueDatabase } from '../database/queue-database.js';
import type { Attempt } from '../job/attempt.js';

const LIMITS = { subject: 'The progress', maxBytes: 64 * 1024 };
const QUIET_MS = 100;

/**
 * Stores each job's latest progress: at once after a pause, and otherwise together with all other
 * jobs' ten times a second. Progress is advisory, so a failed write never fails a job.
 */
export class ProgressWriter {
  private readonly unsaved = new Map<Attempt, string>();
  private writing?: Promise<void>;
  private quietTimer?: NodeJS.Timeout;
  private isStopped = false;

  constructor(private readonly database: QueueDatabase) {}

  report(attempt: Attempt, value: unknown): void {
    const json = encodeJson(value, LIMITS);
    if (attempt.isOver) return;
    attempt.hasUnsavedProgress = true;
    this.unsaved.set(attempt, json);
    if (!this.writing && !this.quietTimer) void this.writeAll();
  }

  /** Stores a job's last progress before the job ends, in the transaction that ends it if given. */
  async flush(attempt: Attempt, via?: Executor): Promise<void> {
    const json = this.unsaved.get(attempt);
    if (via) {
      // It must not wait for the pool while it holds a connection.
      if (json !== undefined) await this.write([[attempt, json]], via);
      return;
    }
    await this.writing;
    if (this.unsaved.has(attempt)) await (this.writing ?? this.writeAll());
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.quietTimer);
  }

  private writeAll(): Promise<void> {
    clearTimeout(this.quietTimer);
    this.quietTimer = undefined;
    const updates = [...this.unsaved];
    if (updates.length === 0) return Promise.resolve();
    return (this.writing = this.write(updates)
      .catch(() => undefined)
      .then(() => {
        this.writing = undefined;
        for (const attempt of this.unsaved.keys()) if (attempt.isOver) this.unsaved.delete(attempt);
        if (!this.isStopped) this.quietTimer = setTimeout(() => void this.writeAll(), QUIET_MS);
      }));
  }

  private async write(all: [Attempt, string][], via?: Executor): Promise<void> {
    const updates = all.filter(([{ claim }]) => !claim.term.isLost);
    const processId = updates[0]?.[0].claim.term.processId;
    if (processId === undefined) return;
    const byId = Object.fromEntries(
      updates.map(([{ id, claim }, json]) => [id, [claim.ticket, json]]),
    );
    const values = [processId, JSON.stringify(byId)];
    const skipped = new Set(await this.database.call<string[]>('save_progress', values, { via }));
    for (const [attempt, json] of updates) {
      if (skipped.has(attempt.id) || this.unsaved.get(attempt) !== json) continue;
      this.unsaved.delete(attempt);
      attempt.hasUnsavedProgress = false;
    }
  }
}
