import { randomBytes } from 'node:crypto';
import type { DataSource } from 'typeorm';
import { QueueAdmin, QueueEngine } from '@pg-queue/queue';
import {
  Clock,
  DatabaseWorker,
  moveStoredTimes,
  type NamedSchedule,
  storedSchedules,
  type TestWorker,
} from '@pg-queue/queue/testing';
import type { ModuleSettings } from '../module/module-options.js';
import { typeOrmHost } from '../typeorm/typeorm-host.js';
import { ENQUEUED_FIELDS, type EnqueuedJob, TestRuntime } from './test-runtime.js';

/** The real engine in a schema of its own. */
export class DatabaseRuntime extends TestRuntime {
  protected readonly clock = new Clock();
  private closing?: Promise<void>;

  static async create(
    name: string,
    settings: ModuleSettings,
    dataSource: DataSource,
  ): Promise<DatabaseRuntime> {
    const schema = `pgqueue_test_${randomBytes(6).toString('hex')}`;
    const own = { ...settings, schema, migrate: true, workers: true };
    const engine = new QueueEngine(own, typeOrmHost(dataSource, own));
    await engine.prepare();
    return new DatabaseRuntime(name, engine);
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

  /** Unlike a retry, this ends no sleep. */
  hasten(id: string): Promise<boolean> {
    return this.engine.service(QueueAdmin).update(id, { delay: 0 });
  }

  /** Migrating again is simpler than knowing which tables hold jobs and which the schema's version. */
  protected async clearStore(): Promise<void> {
    await this.dropSchema();
    await this.engine.prepare();
  }

  override close(): Promise<void> {
    return (this.closing ??= super.close().then(() => this.dropSchema()));
  }

  protected createWorker(): TestWorker {
    return new DatabaseWorker(this.engine.settings, this.engine.host);
  }

  protected storedSchedules(): Promise<NamedSchedule[]> {
    return storedSchedules(this.engine.database);
  }

  protected moveStoredTimes(ms: number): Promise<void> {
    return moveStoredTimes(this.engine.database, ms);
  }

  private async dropSchema(): Promise<void> {
    const { pool, schema } = this.engine.database;
    await pool.query(`drop schema if exists "${schema}" cascade`);
  }
}

function enqueuedJob(job: EnqueuedJob): EnqueuedJob {
  const fields = ENQUEUED_FIELDS.map((field) => [field, job[field]]);
  return Object.fromEntries(fields) as EnqueuedJob;
}
