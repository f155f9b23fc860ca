import { setTimeout as sleep } from 'node:timers/promises';
import type { Attempt } from './attempt.js';

const FLUSH_TRIES = 4;

/**
 * Stores something advisory for all of a process's running jobs, with one write at a time and from
 * outside their transactions. A failed write never fails a job.
 */
export abstract class BackgroundWriter<Unsaved = unknown> {
  protected readonly unsaved = new Map<Attempt, Unsaved>();
  /** The write under way, which says whether it succeeded. */
  protected writing?: Promise<boolean>;
  protected isStopped = false;
  private readonly pauses = new Set<{ attempt: Attempt }>();

  /** Stores what is left of a job's before the job ends. */
  async flush(attempt: Attempt): Promise<void> {
    // The jobs that end during one write share the next.
    await this.writing;
    // A write skips a job that is locked, as it is for a moment when someone begins to watch it.
    for (let tries = 0; tries < FLUSH_TRIES && this.unsaved.has(attempt); tries++) {
      if (tries > 0) await sleep(10 * tries);
      if (!(await (this.writing ?? this.write()))) return;
    }
  }

  /** Writes nothing for a job until the function that it gives is called. */
  async pause(attempt: Attempt): Promise<() => void> {
    const pause = { attempt };
    this.pauses.add(pause);
    if (this.unsaved.has(attempt)) await this.writing;
    return () => {
      if (this.pauses.delete(pause) && this.unsaved.has(attempt)) this.writeSoon();
    };
  }

  /** What the next write may take. */
  protected writable(): [Attempt, Unsaved][] {
    const paused = new Set([...this.pauses].map(({ attempt }) => attempt));
    return [...this.unsaved].filter(([attempt]) => !paused.has(attempt));
  }

  /** Begins a write, and keeps it in `writing` until it ends. */
  protected abstract write(): Promise<boolean>;

  protected abstract writeSoon(): void;
}
