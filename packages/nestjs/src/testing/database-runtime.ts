import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Subject } from 'rxjs';
import type { DataSource } from 'typeorm';
import {
  type EngineHost,
  type Handler,
  hasDueWork,
  type Outcome,
  QueueAdmin,
  QueueEngine,
} from '@pg-queue/queue';
import { QueueEvents } from '../events/queue-events.js';
import type { ModuleSettings } from '../module/module-options.js';
import { typeOrmHost } from '../typeorm/typeorm-host.js';
import { type EnqueuedJob, enqueuedJob, type JobRun, TestRuntime } from './test-runtime.js';

const POLL_MS = 20;

/** The real engine in a schema of its own. Each `run` is a worker that starts, works and leaves. */
export class DatabaseRuntime extends TestRuntime {
  private readonly outcomes$ = new Subject<readonly Outcome[]>();
  override readonly events = new QueueEvents(this.outcomes$);
  private closing?: Promise<void>;
  private worker?: QueueEngine;

  private constructor(
    name: string,
    engine: QueueEngine,
    private readonly host: EngineHost,
  ) {
    super(name, engine);
  }

  static async create(
    name: string,
    settings: ModuleSettings,
    dataSource: DataSource,
  ): Promise<DatabaseRuntime> {
    const schema = `pgqueue_test_${randomBytes(6).toString('hex')}`;
    const own = { ...settings, schema, migrate: true, workers: true };
    const host = typeOrmHost(dataSource, own);
    const engine = new QueueEngine(own, host);
    await engine.prepare();
    return new DatabaseRuntime(name, engine, host);
  }

  async enqueued(queue: string | undefined): Promise<EnqueuedJob[]> {
    const jobs: EnqueuedJob[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.engine.service(QueueAdmin).listJobs({ queue, cursor, limit: 1000 });
      jobs.push(...page.jobs.map(enqueuedJob));
      cursor = page.cursor ?? undefined;
    } while (cursor);
    return jobs.sort((a, b) => Number(BigInt(a.id) - BigInt(b.id)));
  }

  hasten(id: string): Promise<boolean> {
    return this.engine.service(QueueAdmin).retry(id);
  }

  async run(handlers: readonly Handler[]): Promise<JobRun[]> {
    const settings = { ...this.engine.settings, pollInterval: 10 * POLL_MS };
    const worker = (this.worker = new QueueEngine(settings, this.host));
    const queues = handlers.map(({ queue }) => queue);
    const runs: JobRun[] = [];
    worker.workers.outcomes$.subscribe((outcomes) => {
      runs.push(...outcomes.flatMap(runOf));
      this.outcomes$.next(outcomes);
    });
    try {
      await worker.prepare();
      await worker.startWorking(handlers.map((handler) => this.events.announcingStarts(handler)));
      while (!this.closing && (await this.hasWork(queues))) await sleep(POLL_MS);
    } finally {
      await worker.close();
    }
    return runs;
  }

  /** Migrating again is simpler than knowing which tables hold jobs and which the schema's version. */
  async reset(): Promise<void> {
    await this.dropSchema();
    await this.engine.prepare();
  }

  override close(): Promise<void> {
    return (this.closing ??= Promise.all([super.close(), this.worker?.close()]).then(() =>
      this.dropSchema(),
    ));
  }

  private hasWork(queues: string[]): Promise<boolean> {
    return this.engine.database.call(hasDueWork, { queues: JSON.stringify(queues) });
  }

  private async dropSchema(): Promise<void> {
    const { pool, schema } = this.engine.database;
    await pool.query(`drop schema if exists "${schema}" cascade`);
  }
}

function runOf({ attempt, kind, result, error }: Outcome): JobRun[] {
  if (kind === 'released') return [];
  const value: unknown = typeof result === 'string' ? JSON.parse(result) : undefined;
  return [{ id: attempt.id, queue: attempt.claim.queue, outcome: kind, result: value, error }];
}
