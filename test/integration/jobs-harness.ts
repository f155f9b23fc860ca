import { afterEach, expect, jest } from '@jest/globals';
import type { Type } from '@nestjs/common';
import { Test, type TestingModuleBuilder } from '@nestjs/testing';
import { TypeOrmModule } from '@nestjs/typeorm';
import { type EnqueueOptions, PgQueueModule, type QueueRef } from 'nestjs-pg-queue';
import pg from 'pg';
import { databaseWithSchema, until } from '../support/index.js';
import { type AppOptions, startApp, type TestApp } from '../support/nest-app.js';

/** A row of the `jobs` view. */
export interface JobRow {
  id: string;
  state: string;
  attempt: number;
  payload: unknown;
  result: unknown;
  progress: unknown;
  errors: { name: string; message: string; code?: string; at: string }[];
  run_at: Date;
  started_at: Date;
}

/** A database for one spec file, with apps that close after each test. */
export async function jobsHarness() {
  const db = await databaseWithSchema();
  const listener = db.url === db.directUrl ? undefined : db.directUrl;
  const open: { close(): Promise<void> }[] = [];
  afterEach(async () => void (await Promise.all(open.splice(0).map((app) => app.close()))));
  afterEach(() => void jest.restoreAllMocks());

  const jobs = (queue: string): Promise<JobRow[]> =>
    db.query<JobRow>('select * from pgqueue.jobs where queue = $1 order by id', [queue]);
  const job = async (id: string): Promise<JobRow | undefined> =>
    (await db.query<JobRow>('select * from pgqueue.jobs where id = $1', [id]))[0];

  return {
    db,
    listener,
    jobs,
    job,
    payloadsOf: async (queue: string) => (await jobs(queue)).map((row) => row.payload),
    /** The job's row, once it is in this state. */
    reaches: (id: string, state: string): Promise<JobRow> =>
      until(async () => {
        const row = await job(id);
        return row?.state === state && row;
      }),

    /** The poll is too rare to help, so a test that passes was woken in time. */
    async start(options: AppOptions = {}) {
      const app: TestApp = await startApp(db, { pollInterval: '1h', ...options });
      open.push(app);
      const run = async (queue: QueueRef, payload: unknown = null, how?: EnqueueOptions) =>
        app.queue.result((await app.queue.enqueue(queue, payload, how)).id);
      return { ...app, run };
    },

    typeOrm: () => TypeOrmModule.forRoot({ type: 'postgres', url: db.url, retryAttempts: 0 }),
    pgQueue: () => PgQueueModule.forRoot({ listener }),

    /** An HTTP app of exactly these modules, listening on loopback. */
    async serve(metadata: Parameters<typeof Test.createTestingModule>[0]) {
      const builder: TestingModuleBuilder = Test.createTestingModule(metadata);
      const app = (await builder.compile()).createNestApplication({ logger: false });
      let closing: Promise<void> | undefined;
      const close = (): Promise<void> => (closing ??= app.close());
      open.push({ close });
      await app.listen(0, '127.0.0.1');
      return { get: <T>(type: Type<T>): T => app.get(type), url: await app.getUrl(), close };
    },
  };
}

/** Matches a `PgQueueError` by its code and its message. */
export function refusal(code: string, message: RegExp = /./): object {
  return { code, message: expect.stringMatching(message) };
}

/** Counts the calls of a queue function that this process sends from now until the test ends. */
export function countCalls(name: string): () => number {
  const spy = jest.spyOn(pg.Client.prototype, 'query');
  spy.mockClear();
  return () => spy.mock.calls.filter(([sql]) => JSON.stringify(sql).includes(`.${name}(`)).length;
}
