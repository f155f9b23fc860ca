import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, PgQueueError } from '@pg-queue/common';
import { QueueEngine } from '../engine.js';
import type { Declaration } from '../model/declaration.js';
import type { EngineSettings } from '../model/engine-options.js';
import type { Handler } from '../model/handler.js';
import type { EngineHost } from '../model/host.js';
import { QueueAdmin } from '../operate/admin/queue-admin.js';
import type { Outcome } from '../run/finish/outcome.js';

/** Jobs that enqueue or retry without end would otherwise fill the memory. */
const MOST_RUNS = 100_000;
/** A claim that has only done part of its work is followed by another within this time. */
const FOLLOW_UP_MS = 25;
/** How much later a retry or a snooze is due until the worker leaves. A handler may be waiting for it. */
const POSTPONED_MS = 10_000;

/** A process that starts, works until no job can start or until it is closed, and leaves. */
export class TestWorker extends QueueEngine {
  /** Schedules must not fire, and jobs must not be pruned, behind a test's back. */
  protected override readonly workLoops = [];
  private runs = 0;
  /** For each job, what gives it back its own delay and resolves to that. */
  private readonly postponed = new Map<string, () => Promise<number>>();

  constructor(settings: EngineSettings, host: EngineHost) {
    super({ ...settings, workers: true, lingerMs: 0 }, host);
    this.outcomes$.subscribe((outcomes) => outcomes.forEach((outcome) => this.note(outcome)));
  }

  /** Resolves to the milliseconds until another job may be able to start. */
  async run(handlers: readonly Handler[], declarations: readonly Declaration[]): Promise<number> {
    try {
      await this.startWorking(handlers.map(withoutBatchWait), declarations);
      // A wake-up may be on its way, so only a round of claims in which nothing ran proves the end.
      for (let before = -1; before < this.runs;) {
        before = this.runs;
        for (const { queue } of handlers) this.wakeUps.here(queue, 0);
        do await sleep(1);
        while (this.isBusy());
      }
      const { nextClaimInMs, isDraining: wasClosed } = this.workers;
      await this.drain();
      const delays = wasClosed
        ? []
        : await Promise.all(Array.from(this.postponed.values(), (undo) => undo()));
      return delays.reduce((least, ms) => Math.min(least, ms), nextClaimInMs);
    } finally {
      await this.close();
    }
  }

  /** Whether a retry runs in the same call must not depend on how slow the machine is. */
  private note({ attempt, kind, delayMs = 0 }: Outcome): void {
    this.runs++;
    this.postponed.delete(attempt.id);
    const isDelayed = kind === 'retried' || (kind === 'snoozed' && attempt.snoozeMs !== undefined);
    if (!isDelayed || delayMs < FOLLOW_UP_MS || delayMs >= POSTPONED_MS) return;
    const postponing = this.delay(attempt.id, delayMs + POSTPONED_MS).catch(() => undefined);
    this.postponed.set(attempt.id, async () => {
      await postponing;
      await this.delay(attempt.id, delayMs);
      return delayMs;
    });
  }

  private async delay(id: string, delay: number): Promise<void> {
    try {
      await this.service(QueueAdmin).update(id, { delay });
    } catch (error) {
      // A handler has meanwhile cancelled the job, or started it again.
      if (!hasCode(error, 'INVALID_STATE')) throw error;
    }
  }

  private isBusy(): boolean {
    if (this.runs > MOST_RUNS) {
      const message = `runJobs stopped after ${MOST_RUNS} runs: jobs enqueue or retry without end.`;
      throw new PgQueueError('INVALID_STATE', message);
    }
    const { workers, lease } = this;
    if (workers.isDraining) return false;
    return workers.nextClaimInMs < FOLLOW_UP_MS || lease.term?.openClaims.size !== 0;
  }
}

/** The test has enqueued what it wants in the batch. */
function withoutBatchWait(handler: Handler): Handler {
  const { options } = handler;
  if (!options.batch) return handler;
  return { ...handler, options: { ...options, batch: { ...options.batch, wait: 0 } } };
}
