import pg from 'pg';
import { migrate, PoolExecutor, QueueDatabase } from '@pg-queue/queue';
import { Maintenance } from '../../packages/queue/src/operate/maintenance/maintenance.js';
import type { Tuning } from '../../packages/queue/src/operate/maintenance/round.js';
import {
  createDatabase,
  databaseWithSchema,
  disposable,
  type TestDatabase,
} from '../support/index.js';

export function connect(url: string): { pool: pg.Pool; database: QueueDatabase } {
  const pool = new pg.Pool({ connectionString: url, max: 4 }).on('error', () => undefined);
  disposable(async () => pool.ending || pool.end());
  return { pool, database: new QueueDatabase(new PoolExecutor(() => pool), 'pgqueue') };
}

/** A database with the queue's schema, and no process. */
export async function migratedDatabase(server?: { url: string }): Promise<TestDatabase> {
  if (!server) return databaseWithSchema();
  const db = await createDatabase(server);
  const { pool, database } = connect(db.url);
  await migrate(database);
  await pool.end();
  return db;
}

export const OLD_SNAPSHOT = 'begin isolation level repeatable read; select 1';

/** Maintenance alone, on a fast beat and with small thresholds, under a lease that never ends. */
export async function startMaintenance(db: TestDatabase, tuning: Partial<Tuning> = {}) {
  const { pool, database } = connect(db.url);
  const direct = connect(db.directUrl);
  const [{ processId }] = await db.query<{ processId: number }>(
    `select pgqueue.register_process(10000000, 10000000, '{}', '[]') as "processId"`,
  );
  const logs: string[] = [];
  const write = (line: string): void => void logs.push(line);
  let rounds = 0;
  const lease = {
    get term() {
      rounds++;
      return { processId };
    },
  };
  const maintenance = new Maintenance(
    {
      database,
      lease,
      connection: direct.database.pool,
      host: { pool: () => pool, logger: { log: write, warn: write, error: write } },
    },
    {
      ...{ roundMs: 50, measureMs: 200, patienceMs: 400, retryMs: 1000 },
      ...{ manyDeadRows: 5000, wastedBytes: 256 * 1024, ...tuning },
    },
  );
  maintenance.start();
  const stop = disposable(async () => {
    await maintenance.stop();
    await Promise.all([pool.end(), direct.pool.end()]);
  });
  return { logs, stop, pool, rounds: () => rounds };
}

export function insertJobs(count: number): string {
  return `insert into pgqueue.job (queue_hash, run_at, created_at, payload_bytes, queue, payload)
    select pgqueue.hash_of('q'), now(), now(), 2, 'q', '{}' from generate_series(1, ${count})`;
}
