import { setTimeout as sleep } from 'node:timers/promises';
import { PgQueueError } from '@pg-queue/common';
import { QueueEngine } from '../engine.js';
import type { Declaration } from '../model/declaration.js';
import type { EngineSettings } from '../model/engine-options.js';
import type { Handler } from '../model/handler.js';
import type { EngineHost } from '../model/host.js';

/** Jobs that enqueue or retry without end would otherwise fill the memory. */
const MOST_RUNS = 100_000;
/** A claim that has only done part of its work is followed by another within this time. */
const FOLLOW_UP_MS = 25;

/** A process that starts, works until no job can start or until it is closed, and leaves. */
export class TestWorker extends QueueEngine {
  /** Schedules must not fire, and jobs must not be pruned, behind a test's back. */
  protected override readonly workLoops = [];
  private runs = 0;

  constructor(settings: EngineSettings, host: EngineHost) {
    super({ ...settings, workers: true, lingerMs: 0 }, host);
    this.outcomes$.subscribe(({ length }) => (this.runs += length));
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
      return this.workers.nextClaimInMs;
    } finally {
      await this.close();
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
