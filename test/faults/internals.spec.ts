// Each test breaks one of the things that we rely on in pg or TypeORM, which neither promises.
import { jest } from '@jest/globals';
import { Notifier } from 'nestjs-pg-queue';
import pg from 'pg';
import { type DataSource, SelectQueryBuilder } from 'typeorm';
import { jobsHarness, refusal } from '../integration/jobs-harness.js';
import { times, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';

const { db, start } = await jobsHarness();
await db.query('create table payment (queue text)');

/** Boots an app, has it pay three times in `completeWith` and hear a notification, and gives its warnings. */
async function warningsOf(queue: string, typeorm = {}, prepare = (_: DataSource) => {}) {
  const pay = (job) =>
    job.completeWith(async (manager) => {
      await manager.query('insert into payment values ($1)', [queue]);
      if (job.payload === 'swallows') await manager.query('select 1 / 0').catch(() => {});
      return (await manager.query('show lock_timeout'))[0].lock_timeout;
    });
  const app = await start({ typeorm, providers: [handler(queue, pay, { maxAttempts: 1 })] });
  prepare(app.dataSource);
  for (let n = 0; n < 3; n++) expect(await app.run(queue)).toBe('1min');
  await expect(app.run(queue, 'swallows')).rejects.toMatchObject({ code: 'JOB_DEAD' });
  expect(await db.query('select from payment where queue = $1', [queue])).toHaveLength(3);

  const heard = [];
  await app.app.get(Notifier).subscribe(queue, (event) => void heard.push(event));
  await app.app.get(Notifier).notify(queue, 'hello');
  await Promise.all(times(10, () => app.dataSource.query('select pg_sleep(0.01)')));
  await until(() => heard.length > 0);
  return app.logs.filter((line) => line.includes('This version of'));
}

const once = (words: RegExp) => [expect.stringMatching(words)];

test('with nothing broken, nothing is reported', async () => {
  expect(await warningsOf('whole')).toEqual([]);
});

test("pg hides a connection's process id and key", async () => {
  jest.spyOn(pg.Client.prototype, '_handleBackendKeyData').mockImplementation(() => {});
  expect(await warningsOf('keyless')).toEqual(once(/way to cancel its statement/));
});

test("pg's pool makes its connections in another way", async () => {
  const ignoreClient = ({ driver }) =>
    Object.defineProperty(driver.master, 'Client', { value: pg.Client });
  expect(await warningsOf('untimed', {}, ignoreClient)).toEqual(once(/connectTimeoutMS/));
});

test("a client's class has no Query of its own", async () => {
  const Client = Object.assign(class extends pg.Client {}, { Query: undefined });
  expect(await warningsOf('queryless', { extra: { Client } })).toEqual([]);
});

test("TypeORM's runner does not send through what its connect gives", async () => {
  const keepConnect = (dataSource) => {
    const create = dataSource.createQueryRunner.bind(dataSource);
    dataSource.createQueryRunner = (mode) => {
      const runner = create(mode);
      const { connect } = runner;
      return Object.defineProperty(runner, 'connect', { get: () => connect, set() {} });
    };
  };
  expect(await warningsOf('unseen', {}, keepConnect)).toEqual(once(/still atomic/));
});

test('TypeORM no longer asks its DataSource where a read goes', async () => {
  const replication = { master: { url: db.url }, slaves: [{ url: db.url }] };
  const { app, dataSource, logs } = await start({ typeorm: { url: undefined, replication } });
  jest
    .spyOn(SelectQueryBuilder.prototype, 'obtainQueryRunner')
    .mockImplementation(() => dataSource.createQueryRunner('slave'));
  expect(
    await app
      .get(Notifier)
      .cache('flags', () => 'value')
      .get('a'),
  ).toBe('value');
  await until(() => logs.some((line) => line.includes("cache's reads to the primary")));
});

test.each([
  ['pg-native', { native: {} }, /uninstall pg-native/],
  ['a pg before 8.21', { getTransactionStatus: undefined }, /older than 8.21/],
])('%s fails the boot by name', async (_, members, message) => {
  class Client extends pg.Client {}
  Object.assign(Client.prototype, members);
  await expect(start({ typeorm: { extra: { Client } } })).rejects.toMatchObject(
    refusal('INVALID_OPTION', message),
  );
});
