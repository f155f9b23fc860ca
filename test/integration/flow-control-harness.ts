import { type HandlerOptions, QueueAdmin } from 'nestjs-pg-queue';
import type { EntityManager } from 'typeorm';
import { databaseWithSchema, type TestDatabase, times, until } from '../support/index.js';
import { type AppOptions, handler, startApp, type TestApp } from '../support/nest-app.js';
import { HeldRuns } from './held-runs.js';

export interface Fleet {
  db: TestDatabase;
  /** Two apps that work every queue, and one that only enqueues and administers. */
  workers: TestApp[];
  client: TestApp;
  admin: QueueAdmin;
  runs: Record<string, HeldRuns>;
  /** Starts one more app, which works one queue. */
  work(
    queue: string,
    handle: (job: never) => unknown,
    options?: HandlerOptions,
    appOptions?: AppOptions,
  ): Promise<TestApp>;
  /** Enqueues jobs whose payloads count up from 0. */
  numbered(queue: string, count: number): Promise<{ id: string }[]>;
  /** The states of a queue's jobs, in the order of their ids. */
  states(queue: string): Promise<string[]>;
  /** Waits until a queue has no job that waits or runs. */
  drained(queue: string): Promise<unknown>;
}

/** Apps on one database, with held handlers. They hardly poll, so a missing wake-up fails a test. */
export async function startFleet(queues: Record<string, HandlerOptions>): Promise<Fleet> {
  const db = await databaseWithSchema();
  const runs = Object.fromEntries(Object.keys(queues).map((name) => [name, new HeldRuns()]));
  const startWorker = (): Promise<TestApp> =>
    startApp(db, {
      pollInterval: '10m',
      shutdownTimeout: 0,
      defaults: { backoff: { type: 'fixed', delay: 0 } },
      providers: Object.entries(queues).map(([name, options]) =>
        handler(name, runs[name]!.handle, options),
      ),
    });
  const client = await startApp(db);
  const workers = [await startWorker(), await startWorker()];

  const states = async (queue: string): Promise<string[]> => {
    const sql = 'select state from pgqueue.jobs where queue = $1 order by id';
    const rows: { state: string }[] = await client.dataSource.query(sql, [queue]);
    return rows.map((row) => row.state);
  };
  const drained = (queue: string): Promise<unknown> =>
    until(async () => (await states(queue)).every((s) => /completed|dead|cancelled/.test(s)));
  const work: Fleet['work'] = (queue, handle, options, appOptions) =>
    startApp(db, {
      providers: [handler(queue, handle, options)],
      pollInterval: '10m',
      ...appOptions,
    });
  const numbered: Fleet['numbered'] = (queue, count) =>
    client.queue.enqueueMany(
      queue,
      times(count, (payload) => ({ payload })),
    );
  const admin = client.app.get(QueueAdmin);
  return { db, workers, client, admin, runs, work, numbered, states, drained };
}

/** A transaction that stays open until the test ends it. */
export async function begin(
  app: TestApp,
): Promise<{ manager: EntityManager; end(how: 'commit' | 'rollback'): Promise<void> }> {
  const runner = app.dataSource.createQueryRunner();
  await runner.startTransaction();
  return {
    manager: runner.manager,
    async end(how) {
      await (how === 'commit' ? runner.commitTransaction() : runner.rollbackTransaction());
      await runner.release();
    },
  };
}
