import { AsyncLocalStorage } from 'node:async_hooks';
import { jest } from '@jest/globals';
import { PgQueueModule, QueueService } from 'nestjs-pg-queue';
import { DataSource } from 'typeorm';
import {
  addTransactionalDataSource,
  deleteDataSourceByName,
  initializeTransactionalContext,
  runInTransaction,
  StorageDriver,
} from 'typeorm-transactional';
import { gate } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';
import { makeNestRequirable } from './requirable-nest.js';

await makeNestRequirable();
const { ClsModule } = jest.requireActual('nestjs-cls');
const { ClsPluginTransactional, TransactionHost } = jest.requireActual('@nestjs-cls/transactional');
const { TransactionalAdapterTypeOrm } = jest.requireActual(
  '@nestjs-cls/transactional-adapter-typeorm',
);

const { start, serve, typeOrm, listener, jobs, payloadsOf } = await jobsHarness();

async function withNestjsCls(providers, setsCurrentManager = false) {
  const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
  const app = await serve({
    providers,
    imports: [
      typeOrm(),
      ClsModule.forRoot({ global: true, plugins: [new ClsPluginTransactional({ adapter })] }),
      !setsCurrentManager
        ? PgQueueModule.forRoot({ listener })
        : PgQueueModule.forRootAsync({
            inject: [TransactionHost],
            useFactory: (host) => ({ listener, currentManager: () => host.tx }),
          }),
    ],
  });
  const host = app.get(TransactionHost);
  return {
    queue: app.get(QueueService),
    transaction: (work) => host.withTransaction(work),
    isInTransaction: () => host.isTransactionActive(),
  };
}

async function withTypeormTransactional(providers) {
  initializeTransactionalContext({ storageDriver: StorageDriver.ASYNC_LOCAL_STORAGE });
  const { queue, dataSource } = await start({ providers });
  deleteDataSourceByName('default');
  addTransactionalDataSource(dataSource);
  return {
    queue,
    transaction: (work) => runInTransaction(work),
    isInTransaction: () => dataSource.manager.queryRunner !== undefined,
  };
}

describe.each([
  ['@nestjs-cls/transactional', withNestjsCls],
  ['currentManager', (providers) => withNestjsCls(providers, true)],
  ['typeorm-transactional', withTypeormTransactional],
])('%s', (name, boot) => {
  test('jobs commit and roll back with the ambient transaction', async () => {
    const { queue, transaction } = await boot([]);
    const declined = transaction(async () => {
      await queue.enqueue(name, 'dropped');
      await queue.enqueueMany(name, [{ payload: 'dropped' }]);
      await queue.enqueueFlow({ a: { queue: name, payload: 'dropped' } });
      throw new Error('declined');
    });
    await expect(declined).rejects.toThrow('declined');
    await transaction(async () => {
      await queue.enqueue(name, 'kept');
      expect(await jobs(name)).toEqual([]);
    });
    await queue.enqueue(name, 'outside');
    expect(await payloadsOf(name)).toEqual(['kept', 'outside']);
  });

  test("a handler is outside its caller's transaction", async () => {
    const app = await boot([handler(`${name} run`, () => app.isInTransaction())]);
    const { id } = await app.transaction(() => {
      expect(app.isInTransaction()).toBe(true);
      return app.queue.enqueue(`${name} run`, null);
    });
    expect(await app.queue.result(id)).toBe(false);
  });

  test("one caller's rollback takes no other caller's job", async () => {
    const { queue, transaction } = await boot([]);
    const calls = Array.from({ length: 12 }, (_, n) =>
      n % 2
        ? queue.enqueue(`${name} mixed`, n)
        : transaction(async () => {
            await queue.enqueue(`${name} mixed`, n);
            throw new Error('declined');
          }),
    );
    await Promise.allSettled(calls);
    expect(await payloadsOf(`${name} mixed`)).toEqual([1, 3, 5, 7, 9, 11]);
  });
});

test('a named connection of @nestjs-cls/transactional is found, among those of other clients', async () => {
  const foreign = {
    connection: {},
    optionsFactory: () => ({ getFallbackInstance: () => new Proxy({}, { get: () => ({}) }) }),
  };
  const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
  const plugins = [
    new ClsPluginTransactional({ adapter: foreign }),
    new ClsPluginTransactional({ adapter, connectionName: 'shop' }),
  ];
  const imports = [PgQueueModule.forRoot({ listener }), typeOrm(), ClsModule.forRoot({ plugins })];
  const queue = (await serve({ imports })).get(QueueService);
  const declined = TransactionHost.getInstance('shop').withTransaction(async () => {
    await queue.enqueue('named', 'dropped');
    throw new Error('declined');
  });
  await expect(declined).rejects.toThrow('declined');
  await queue.enqueue('named', 'kept');
  expect(await payloadsOf('named')).toEqual(['kept']);
});

test.each([
  ['a promise', async () => undefined],
  ['the transaction host itself', () => ({ tx: {} })],
])('a currentManager that returns %s is refused', async (_, currentManager) => {
  const { queue } = await start({ currentManager });
  await expect(queue.enqueue('wrong', 1)).rejects.toMatchObject(
    refusal('INVALID_OPTION', /currentManager/),
  );
});

describe('async context', () => {
  const storage = new AsyncLocalStorage<string>();

  test("reaches a handler neither from its caller nor from the slot's last job", async () => {
    const seeAndEnter = () => {
      const inherited = storage.getStore() ?? 'none';
      storage.enterWith('the last job');
      return inherited;
    };
    const app = await start({ providers: [handler('context', seeAndEnter, { concurrency: 1 })] });
    const calls = Array.from({ length: 20 }, (_, n) =>
      storage.run('a caller', () => app.run('context', n, { delay: n % 2 ? 30 : undefined })),
    );
    expect(new Set(await Promise.all(calls))).toEqual(new Set(['none']));
  });

  test("of one watcher does not reach another watcher's callback", async () => {
    const { queue } = await start();
    const { id } = await queue.enqueue('unserved', null);
    const seen = gate<unknown>();
    const first = storage.run('the first', () => queue.watch(id).subscribe());
    const second = queue.watch(id).subscribe(() => seen.open(storage.getStore()));
    expect(await seen).toBeUndefined();
    first.unsubscribe();
    second.unsubscribe();
  });
});
