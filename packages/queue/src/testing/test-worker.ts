import { setTimeout as sleep } from 'node:timers/promises';
import { PgQueueError } from '@pg-queue/common';
import { QueueEngine } from '../engine.js';
import type { Declaration } from '../model/declaration.js';
import type { EngineSettings } from '../model/engine-options.js';
import type { Handler } from '../model/handler.js';
import type { EngineHost } from '../model/host.js';
import { hasDueWork } from '../operate/admin/stats/calls.js';
import { answerClaims, start } from '../run/claim/in-memory.js';
import { Answers } from '../store/memory/answers.js';
import type { MemoryJob } from '../store/memory/memory-job.js';
import type { MemoryStore } from '../store/memory/memory-store.js';
import { memoryEngine } from './memory-engine.js';

const POLL_MS = 20;
/** Jobs that enqueue or retry without end would otherwise fill the memory. */
const MOST_RUNS = 100_000;

/** A process that starts, works until nothing is due or until it is closed, and leaves. */
export abstract class TestWorker {
  protected isClosed = false;

  constructor(readonly engine: QueueEngine) {}

  async run(handlers: readonly Handler[], declarations: readonly Declaration[]): Promise<void> {
    // A handler that ran without its subscriptions would end them. Schedules must not fire.
    const subscriptions = declarations.filter(({ kind }) => kind === 'subscription');
    try {
      await this.engine.prepare();
      await this.work(handlers, subscriptions);
    } finally {
      await this.close();
    }
  }

  close(): Promise<void> {
    this.isClosed = true;
    return this.engine.close();
  }

  protected abstract work(handlers: readonly Handler[], declarations: Declaration[]): Promise<void>;
}

export class DatabaseWorker extends TestWorker {
  constructor(settings: EngineSettings, host: EngineHost) {
    super(new QueueEngine({ ...settings, workers: true, pollInterval: 10 * POLL_MS }, host));
  }

  protected async work(handlers: readonly Handler[], declarations: Declaration[]): Promise<void> {
    const { engine } = this;
    const queues = JSON.stringify(handlers.map(({ queue }) => queue));
    await engine.startWorking(handlers, declarations);
    while (!this.isClosed && (await engine.database.call(hasDueWork, { queues })))
      await sleep(POLL_MS);
  }
}

/** Offers its engine one job or batch at a time, queue by queue, so that a test's order is always the same. */
export class MemoryWorker extends TestWorker {
  private readonly offered: MemoryJob[] = [];
  private unrecorded = 0;
  private resume?: () => void;

  constructor(
    settings: EngineSettings,
    host: EngineHost,
    private readonly store: MemoryStore,
  ) {
    const answers = new Answers(store);
    super(memoryEngine({ ...settings, workers: true }, host, store, answers));
    answerClaims(answers, store, this.offered);
    this.engine.outcomes$.subscribe(({ length }) => {
      if ((this.unrecorded -= length) === 0) this.resume?.();
    });
  }

  override close(): Promise<void> {
    this.resume?.();
    return super.close();
  }

  protected async work(handlers: readonly Handler[]): Promise<void> {
    await this.engine.startWorking(handlers.map(withoutBatchWait));
    for (let runs = 0, before = -1; runs > before;) {
      before = runs;
      for (const { queue, options } of handlers) {
        const ready = this.store.ready(queue).reverse();
        while (ready.length > 0 && !this.isClosed)
          runs += await this.offer(ready.splice(-(options.batch?.size ?? 1)).reverse());
      }
      if (runs > MOST_RUNS) {
        const message = `runJobs stopped after ${MOST_RUNS} runs: jobs enqueue or retry without end.`;
        throw new PgQueueError('INVALID_STATE', message);
      }
    }
  }

  /** Runs those of the jobs that are still ready, and says how many those were. */
  private async offer(candidates: MemoryJob[]): Promise<number> {
    const { store } = this;
    const jobs = candidates.filter((job) => !store.hasEnded(job) && store.stateOf(job) === 'ready');
    if (jobs.length === 0) return 0;
    for (const job of jobs) {
      start(store, job);
      this.offered.push(job);
    }
    this.unrecorded = jobs.length;
    await new Promise<void>((resume) => {
      this.resume = resume;
      this.engine.workers.poller.trigger();
    });
    return jobs.length;
  }
}

/** No other job can come to fill the batch. */
function withoutBatchWait(handler: Handler): Handler {
  const { options } = handler;
  if (!options.batch) return handler;
  return { ...handler, options: { ...options, batch: { ...options.batch, wait: 0 } } };
}
