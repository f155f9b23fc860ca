import { Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { CompiledQuery, Kysely, PostgresDialect } from 'kysely';
import {
  type ChannelEvent,
  defineChannel,
  defineQueue,
  getPgQueueToken,
  type Job,
  JobSchedule,
  JobHandler,
  Notifier,
  OnNotify,
  PermanentError,
  PgQueueModule,
  QueueAdmin,
  QueueService,
} from 'nestjs-pg-queue';
import { PgQueueDashboardModule } from 'nestjs-pg-queue/dashboard';
import { kyselyLayer } from 'nestjs-pg-queue/kysely';
import { PgQueueTelemetryModule } from 'nestjs-pg-queue/otel';
import { PgQueueHealthModule } from 'nestjs-pg-queue/terminus';
import { createTestJob, PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { DataSource } from 'typeorm';
import { z } from 'zod';
import { brokenInvariants, openPool } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, typeOrm, listener } = await jobsHarness();
const Double = defineQueue('double', { schema: z.number().transform((n) => n * 2) });
const Prices = defineChannel('prices', { schema: z.object({ cents: z.number() }) });

@Injectable()
class Work {
  calls = [];
  constructor(private readonly queue: QueueService) {}

  @JobSchedule('* * * * * *', { payload: 0 })
  @JobHandler(Double)
  double(job: Job<number>) {
    return job.payload;
  }
  @JobHandler('chain')
  async chain(job: Job<number>) {
    if (job.payload > 0) await this.queue.enqueue('chain', job.payload - 1, { orderingKey: 'k' });
  }
  @JobHandler('sum')
  async sum(job: Job) {
    return Object.values(await job.inputs<Record<string, number>>()).reduce((a, b) => a + b);
  }
  @JobHandler('flaky', { backoff: () => '1h' })
  async flaky(job: Job<string>) {
    await job.step('once', () => this.calls.push('step'));
    if (job.payload === 'snooze') return job.snooze('1h');
    throw job.payload === 'fatal' ? new PermanentError('fatal') : new Error('again');
  }
  @JobHandler('batch', { batch: { size: 2, wait: '30s' }, maxAttempts: 1 })
  batch(jobs: Job<number>[]) {
    jobs.find((job) => job.payload < 0)?.fail(new Error('negative'));
    return jobs.map((job) => job.payload);
  }
  @OnNotify(Prices)
  async onPrice(event: ChannelEvent<unknown>) {
    await new Promise(setImmediate);
    this.calls.push(event.type === 'gap' ? event.reason : event.payload);
  }
}

const compile = async (imports, providers = []) => {
  const app = await Test.createTestingModule({ imports, providers }).compile();
  app.useLogger(false);
  return app;
};

describe('a whole app', () => {
  const wrapped = [];
  let app, queue: QueueService, tester: QueueTester, work: Work;

  beforeAll(async () => {
    const around = (job: Job, next) => (wrapped.push(job.queue), next());
    const options = { listener, around, queues: { flaky: { maxAttempts: 2 } } };
    @Module({
      imports: [
        PgQueueModule.forRootAsync({ useFactory: async () => options }),
        PgQueueHealthModule,
        PgQueueTelemetryModule.forRoot(),
        PgQueueDashboardModule.forRoot({ authorize: () => false }),
      ],
      providers: [Work],
    })
    class AppModule {}
    app = await (await compile([AppModule, PgQueueTestingModule.forRoot()])).init();
    [queue, tester, work] = [app.get(QueueService), app.get(QueueTester), app.get(Work)];
  });
  beforeEach(async () => {
    await tester.reset();
    work.calls = [];
  });
  afterAll(() => app.close());

  test("jobs wait for runJobs, which applies the schema and the app's around", async () => {
    const { id } = await queue.enqueue(Double, 21, { group: 'acme', priority: 3 });
    await queue.enqueue('chain', 0);
    const result = queue.result(id);
    expect(await tester.enqueued(Double)).toMatchObject([
      { id, payload: 21, state: 'ready', attempt: 0, group: 'acme', priority: 3 },
    ]);
    expect(await tester.runJobs(Double)).toEqual([
      { id, queue: 'double', outcome: 'completed', result: 42 },
    ]);
    expect(await result).toBe(42);
    expect(wrapped).toContain('double');
    expect((await tester.enqueued()).map((job) => job.state)).toEqual(['completed', 'ready']);
  });

  test('bad input is refused as in production', async () => {
    await expect(queue.enqueue(Double, 'x' as never)).rejects.toMatchObject(
      refusal('INVALID_PAYLOAD'),
    );
    await expect(queue.enqueue('q', 1n)).rejects.toMatchObject(refusal('INVALID_PAYLOAD'));
    await expect(queue.enqueue('q', 1, { dely: 1 } as never)).rejects.toThrow(/"delay"/);
    await expect(tester.runJobs('doubel')).rejects.toThrow(/Did you mean "double"/);
    expect(await tester.enqueued()).toEqual([]);
  });

  test('runJobs goes on through jobs that handlers enqueue, and through flows', async () => {
    await queue.enqueue('chain', 3, { orderingKey: 'k' });
    const { total } = await queue.enqueueFlow({
      total: { queue: 'sum', payload: null, after: ['a', 'b'] },
      a: { queue: Double, payload: 1 },
      b: { queue: Double, payload: 2 },
    });
    expect(await tester.runJobs('sum')).toEqual([]);
    expect(await tester.runJobs()).toHaveLength(7);
    expect(await queue.result(total)).toBe(6);
  });

  test('a delayed job behind another of its ordering key is made due too', async () => {
    for (const delay of ['1h', '2h']) await queue.enqueue('chain', 0, { delay, orderingKey: 'k' });
    expect(await tester.runJobs('chain', { scheduled: true })).toHaveLength(2);
  });

  test('delays and retries wait until they are asked for, and a retry skips its steps', async () => {
    const { id } = await queue.enqueue('flaky', 'fail', { delay: '1h' });
    const runScheduled = () => tester.runJobs('flaky', { scheduled: true });
    expect(await tester.runJobs()).toEqual([]);
    expect(await runScheduled()).toMatchObject([
      { outcome: 'retried', error: { message: 'again' } },
    ]);
    expect(await tester.enqueued('flaky')).toMatchObject([{ state: 'scheduled', attempt: 1 }]);
    expect(await runScheduled()).toMatchObject([{ outcome: 'dead' }]);
    expect(work.calls).toEqual(['step']);
    await expect(queue.result(id)).rejects.toMatchObject(refusal('JOB_DEAD', /again/));
  });

  test('snoozes, permanent errors and batches end as in production', async () => {
    await queue.enqueueMany('flaky', [{ payload: 'snooze' }, { payload: 'fatal' }]);
    await queue.enqueueMany('batch', [{ payload: 1 }, { payload: -1 }]);
    const runs = (await tester.runJobs()).sort((a, b) => Number(a.id) - Number(b.id));
    expect(runs.map((run) => run.outcome)).toEqual(['snoozed', 'dead', 'completed', 'dead']);
    expect(runs[2].result).toBe(1);
    expect((await tester.enqueued('flaky'))[0]).toMatchObject({ state: 'scheduled', attempt: 0 });
  });

  test('emit and emitGap reach subscribers and caches, and wait for them', async () => {
    await tester.emit(Prices, { cents: 5 });
    await tester.emit(Prices, { cents: 'five' } as never);
    await tester.emitGap(Prices);
    expect(work.calls).toEqual([{ cents: 5 }, 'invalid', 'reconnected']);

    let loads = 0;
    const notifier: Notifier = app.get(Notifier);
    const cache = notifier.cache('flags', () => ++loads);
    await notifier.ready('flags');
    expect([await cache.get('a'), await cache.get('a')]).toEqual([1, 1]);
    await tester.emit('flags', 'a');
    expect(await cache.get('a')).toBe(2);
  });
});

describe('without a database', () => {
  test('it serves a test that imports no PgQueueModule and never calls init', async () => {
    const app = await compile([PgQueueTestingModule.forRoot()], [Work]);
    await app.get(QueueTester).emit(Prices, { cents: 1 });
    await app.get(Notifier).notify(Prices, { cents: 2 }, { manager: {} });
    await app.get(QueueTester).emitGap(Prices, 'overflow');
    expect(app.get(Work).calls).toEqual([{ cents: 1 }, { cents: 2 }, 'overflow']);
    await app.close();
  });

  test('an app that was left open shares nothing with the next, and a closed one leaves nothing', async () => {
    const boot = async () => (await compile([PgQueueTestingModule.forRoot()], [Work])).init();
    const [open, closed] = [await boot(), await boot()];
    await open.get(QueueService).enqueue('flaky', 'a "(b),\\ \0', { group: 'g', tags: ['t'] });
    const before = await open.get(QueueTester).enqueued();
    await closed.get(QueueService).enqueue('chain', 0);
    await closed.get(Notifier).notify(Prices, { cents: 1 });
    await closed.get(QueueAdmin).pause('chain');
    await closed.close();
    const next = await boot();
    await expect(closed.get(QueueService).enqueue('chain', 0)).rejects.toMatchObject(
      refusal('CLOSED'),
    );
    await next.get(QueueService).enqueue('chain', 0);
    expect(await next.get(QueueTester).runJobs()).toMatchObject([{ id: '1' }]);
    expect([await open.get(QueueTester).enqueued(), open.get(Work).calls]).toEqual([before, []]);
    expect(await open.get(QueueTester).runJobs()).toMatchObject([{ id: '1', outcome: 'retried' }]);
    expect(await open.get(QueueService).enqueue('chain', 0)).toMatchObject({ id: '2' });
    await Promise.all([open.close(), next.close()]);
  });

  test('named modules are kept apart, and completeWith gets the given manager', async () => {
    const manager = { save: () => 'saved' };
    const save = (job: Job) => job.completeWith((given) => given.save({}));
    const app = await compile(
      [
        PgQueueTestingModule.forRoot({ manager }),
        PgQueueModule.forRoot({ name: 'billing', dataSource: {} as never }),
      ],
      [handler('save', save, { module: 'billing' } as never)],
    );
    await app.get(getPgQueueToken(QueueService, 'billing')).enqueue('save', 1);
    const tester = app.get(QueueTester);
    expect(await tester.enqueued()).toEqual([]);
    expect(await tester.module('billing').runJobs()).toMatchObject([{ result: 'saved' }]);
  });
});

test('with a database, rollbacks, keys and pauses are real, and the schema goes afterwards', async () => {
  const testing = PgQueueTestingModule.forRoot({ database: true });
  const app = await compile([typeOrm(), PgQueueModule.forRoot({ listener }), testing], [Work]);
  const [queue, tester] = [app.get(QueueService), app.get(QueueTester)];
  const schemas = () => db.query("select nspname from pg_namespace where nspname like 'pgqueue_%'");
  const undone = app.get(DataSource).transaction(async (manager) => {
    await queue.enqueue(Double, 1, { manager });
    throw new Error('undo');
  });
  await expect(undone).rejects.toThrow('undo');
  for (const payload of [2, 3]) await queue.enqueue(Double, payload, { unique: 'k' });
  await queue.enqueue(Double, 4, { group: 'held' });
  await app.get(QueueAdmin).pause(Double, { group: 'held' });

  expect(await tester.runJobs()).toMatchObject([{ result: 4 }]);
  await app.get(QueueAdmin).resume(Double, { group: 'held' });
  await queue.enqueue(Double, 5, { delay: '2d', group: 'later' });
  const runs = await tester.advance('2d', { run: true, schedules: false });
  expect(runs).toMatchObject([{ result: 8 }, { result: 10 }]);
  const [{ nspname }] = await schemas();
  expect(await brokenInvariants(db, nspname)).toEqual([]);
  await app.close();
  expect(await schemas()).toHaveLength(0);
});

test('createTestJob records what a handler does with it', async () => {
  const job = createTestJob('x', { attempt: 3, steps: { done: 1 }, inputs: { a: 2 } });
  job.progress({ percent: 50 });
  await job.sleep('rest', '2s');
  expect(await job.step('done', () => 9)).toBe(1);
  expect(await job.step('date', () => new Date(0))).toEqual(new Date(0));
  expect([job.payload, job.attempt, await job.inputs()]).toEqual(['x', 3, { a: 2 }]);
  expect(job.recorded).toMatchObject({ progress: [{ percent: 50 }], sleeps: { rest: 2000 } });
  await expect(job.step('date', () => 1)).rejects.toThrow(/used twice/);
  await expect(job.completeWith((manager) => manager.query(''))).rejects.toThrow(/option manager/);
  await expect(job.completeWith(() => 1)).rejects.toThrow(/already/);
});

test('createTestJob refuses an override that it does not know', () => {
  expect(() => createTestJob(1, { atempt: 3 } as never)).toThrow(/Did you mean "attempt"/);
});

describe('with a data layer', () => {
  test('and no database, neither its connection nor the layer is used', async () => {
    const manager = { mock: true };
    const real = PgQueueModule.forRoot({
      connection: undefined,
      dataLayer: kyselyLayer({} as never),
    });
    const mocked = handler('mocked', (job: any) => job.completeWith((tx) => tx));
    const app = await compile([real, PgQueueTestingModule.forRoot({ manager })], [mocked]);
    await app.get(QueueService).enqueue('mocked', null, { manager });
    expect(await app.get(QueueTester).runJobs()).toMatchObject([{ result: manager }]);
    await app.close();
  });

  test('and a database, its transactions are real', async () => {
    const pool = openPool(db.url, 3);
    const kysely = new Kysely({ dialect: new PostgresDialect({ pool }) });
    const real = PgQueueModule.forRoot({
      connection: pool,
      dataLayer: kyselyLayer(kysely),
      listener,
    });
    const echo = (job) =>
      job.completeWith((tx) =>
        tx.executeQuery(CompiledQuery.raw('select $1::text', [job.payload])),
      );
    const app = await compile(
      [real, PgQueueTestingModule.forRoot({ database: true })],
      [handler('echo', echo)],
    );
    const enqueue = (text: string, after: () => unknown) =>
      kysely
        .transaction()
        .execute((manager) => app.get(QueueService).enqueue('echo', text, { manager }).then(after));
    await expect(enqueue('dropped', () => Promise.reject(new Error('undo')))).rejects.toThrow(
      'undo',
    );
    await enqueue('kept', () => undefined);
    expect(await app.get(QueueTester).runJobs()).toMatchObject([
      { result: { rows: [{ text: 'kept' }] } },
    ]);
    await app.close();
  });
});
