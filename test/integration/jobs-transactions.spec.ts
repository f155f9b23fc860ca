import { defineQueue } from 'nestjs-pg-queue';
import { DataSource, EntitySchema } from 'typeorm';
import { z } from 'zod';
import { gate } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start, jobs, payloadsOf } = await jobsHarness();
await db.query('create table orders (id integer primary key)');
const Order = new EntitySchema({
  name: 'orders',
  columns: { id: { type: Number, primary: true } },
});
const NOT_IN_TRANSACTION = refusal('NOT_IN_TRANSACTION');

test('a job is unseen until its transaction commits, and then wakes another app', async () => {
  const { queue, dataSource } = await start();
  await start({ providers: [handler('commit', (job) => job.payload)] });
  const { id, duplicate } = await dataSource.transaction(async (manager) => {
    const enqueued = await queue.enqueue('commit', 'hello', { manager });
    expect(await jobs('commit')).toEqual([]);
    return enqueued;
  });
  expect([typeof id, duplicate]).toEqual(['string', false]);
  expect(await queue.result(id)).toBe('hello');
});

test('a rollback takes back single jobs, bulk jobs and flows', async () => {
  const { queue, dataSource } = await start();
  const work = dataSource.transaction(async (manager) => {
    await queue.enqueue('rollback', 1, { manager });
    await queue.enqueueMany('rollback', [{ payload: 2 }, { payload: 3, delay: 1 }], { manager });
    await queue.enqueueFlow({ a: { queue: 'rollback', payload: 4 } }, { manager });
    throw new Error('declined');
  });
  await expect(work).rejects.toThrow('declined');
  expect(await jobs('rollback')).toEqual([]);
  expect(await db.query('table pgqueue.flow_node')).toEqual([]);
});

test('savepoints keep and drop their own jobs, and the wake-up follows the real commit', async () => {
  const app = await start({ providers: [handler('savepoint', (job) => job.payload)] });
  const add = (payload, manager) => app.queue.enqueue('savepoint', payload, { manager });
  const { id } = await app.dataSource.transaction(async (manager) => {
    const kept = await manager.transaction((inner) => add('kept', inner));
    const dropped = manager.transaction(async (inner) => {
      await add('dropped', inner);
      throw new Error('inner');
    });
    await expect(dropped).rejects.toThrow('inner');
    // Moves the worker's cursor past the uncommitted job.
    await app.run('savepoint', 'outside');
    return kept;
  });
  expect(await app.queue.result(id)).toBe('kept');
  expect(await payloadsOf('savepoint')).toEqual(['kept', 'outside']);
});

test('a call that is unsent when its savepoint rolls back does not land outside it', async () => {
  const { queue, dataSource } = await start();
  const checked = gate<boolean>();
  const Slow = defineQueue('late', { schema: z.number().refine(async () => checked) });
  await dataSource.transaction(async (manager) => {
    let late;
    const savepoint = manager.transaction(async (inner) => {
      late = queue.enqueue(Slow, 1, { manager: inner });
      throw new Error('inner');
    });
    await expect(savepoint).rejects.toThrow('inner');
    checked.open(true);
    await expect(late).rejects.toMatchObject(NOT_IN_TRANSACTION);
    await queue.enqueue(Slow, 2, { manager });
  });
  expect(await payloadsOf('late')).toEqual([2]);
});

test('a Repository and a QueryRunner name their transaction, also when a runner is reused', async () => {
  const { queue, dataSource } = await start({ typeorm: { entities: [Order] } });
  const runner = dataSource.createQueryRunner();
  for (const end of ['rollbackTransaction', 'commitTransaction']) {
    await runner.startTransaction();
    await queue.enqueue('forms', `runner ${end}`, { manager: runner });
    await queue.enqueue('forms', `repo ${end}`, { manager: runner.manager.getRepository(Order) });
    await runner[end]();
  }
  await runner.release();
  expect(await payloadsOf('forms')).toEqual(['runner commitTransaction', 'repo commitTransaction']);
});

test('a manager in no open transaction is refused', async () => {
  const { queue, dataSource } = await start({ typeorm: { entities: [Order] } });
  const ended = await dataSource.transaction(async (manager) => manager);
  const idle = dataSource.createQueryRunner();
  const released = dataSource.createQueryRunner();
  await released.startTransaction();
  await released.query('ROLLBACK');
  await released.release();
  const repository = dataSource.getRepository(Order);

  for (const manager of [dataSource.manager, dataSource, repository, ended, idle, released, null]) {
    const calls = [
      () => queue.enqueue('none', 1, { manager }),
      () => queue.enqueueMany('none', [{ payload: 1 }], { manager }),
      () => queue.enqueueFlow({ a: { queue: 'none', payload: 1 } }, { manager }),
    ];
    for (const call of calls) await expect(call()).rejects.toMatchObject(NOT_IN_TRANSACTION);
  }
  expect(await jobs('none')).toEqual([]);
});

test('a transaction on another DataSource is refused', async () => {
  const { queue } = await start();
  const other = await new DataSource({ type: 'postgres', url: db.url }).initialize();
  await expect(
    other.transaction((manager) => queue.enqueue('other', 1, { manager })),
  ).rejects.toMatchObject(refusal('NOT_IN_TRANSACTION', /another DataSource/));
  await other.destroy();
});

test('a call that outlives its rolled-back transaction is refused', async () => {
  const { queue, dataSource } = await start();
  const checked = gate<boolean>();
  const Slow = defineQueue('outlives', { schema: z.number().refine(async () => checked) });
  let late;
  const work = dataSource.transaction(async (manager) => {
    late = queue.enqueue(Slow, 1, { manager });
    throw new Error('declined');
  });
  await expect(work).rejects.toThrow('declined');
  checked.open(true);
  await expect(late).rejects.toMatchObject(NOT_IN_TRANSACTION);
  expect(await jobs('outlives')).toEqual([]);
});

test('a refusal leaves the transaction usable', async () => {
  const { queue, dataSource } = await start();
  await dataSource.transaction(async (manager) => {
    const calls = [
      () => queue.enqueue('us\0able', 1, { manager }),
      () => queue.enqueue('usable', 1n, { manager }),
      () => queue.enqueue('usable', 1, { manager, priority: 40_000 }),
      () => queue.enqueue('usable', 1, { manager, runAt: new Date(8e15) }),
      () => queue.enqueue('usable', 1, { manager, meta: { a: '\0' } }),
      () => queue.enqueueMany('usable', [{ payload: 1 }, { payload: NaN }], { manager }),
    ];
    for (const call of calls) await expect(call()).rejects.toMatchObject({ name: 'PgQueueError' });
    await manager.query('insert into orders values (1)');
    await queue.enqueue('usable', 'good', { manager });
  });
  expect(await db.query('table orders')).toEqual([{ id: 1 }]);
  expect(await payloadsOf('usable')).toEqual(['good']);
});

test('concurrent enqueues in one transaction keep their order, on its one connection', async () => {
  const { queue, dataSource } = await start({ typeorm: { poolSize: 1 } });
  const numbers = Array.from({ length: 50 }, (_, n) => n);
  const enqueued = await dataSource.transaction((manager) =>
    Promise.all(numbers.map((n) => queue.enqueue('together', n, { manager }))),
  );
  const rows = await jobs('together');
  expect(rows.map((row) => row.payload)).toEqual(numbers);
  expect(rows.map((row) => row.id)).toEqual(enqueued.map(({ id }) => id));
});
