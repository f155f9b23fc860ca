import { jest } from '@jest/globals';
import { Notifier } from 'nestjs-pg-queue';
import pg from 'pg';
import { createDatabase, query, startCluster, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { jobsHarness } from './jobs-harness.js';

const { db, start } = await jobsHarness();

/** Uses most of what a handler can, and gives back its payload. */
const everything = (queue) =>
  handler(queue, async (job) => {
    job.progress(job.payload);
    const stored = await job.step('store', () => job.payload, { transaction: true });
    await job.sleep('pause', 1);
    return job.completeWith(() => ({ stored, types: [typeof job.id, typeof job.attempt] }));
  });
const resultFor = (stored) => ({ stored, types: ['string', 'number'] });

test("the app's own pg type parsers change nothing", async () => {
  const { BOOL, INT4, INT8, JSON, JSONB, TEXT, TIMESTAMPTZ } = pg.types.builtins;
  const saved = [BOOL, INT4, INT8, JSON, JSONB, TEXT, TIMESTAMPTZ].map((oid) => [
    oid,
    pg.types.getTypeParser(oid),
  ]);
  const { dataSource } = await start();
  for (const [oid] of saved) pg.types.setTypeParser(oid, (text) => `parsed ${text}`);
  try {
    expect(await dataSource.query('select 1 as n')).toEqual([{ n: 'parsed 1' }]);
    const app = await start({ providers: [everything('parsers')] });
    expect(await app.run('parsers', { a: 1 }, { delay: 10 })).toEqual(resultFor({ a: 1 }));
  } finally {
    for (const [oid, parser] of saved) pg.types.setTypeParser(oid, parser);
  }
});

test("TypeORM's logging prints no payload", async () => {
  const printed = [];
  for (const level of ['log', 'info', 'warn', 'error']) {
    jest.spyOn(console, level).mockImplementation((...parts) => printed.push(...parts));
  }
  const typeorm = { logging: true, logger: 'simple-console', maxQueryExecutionTime: 0.001 };
  const { app, queue, dataSource, logs } = await start({
    typeorm,
    providers: [everything('logged')],
  });
  const { id } = await dataSource.transaction(async (manager) => {
    await manager.query('select $1::text', ['their own']);
    await app.get(Notifier).notify('logged', 'secret', { manager });
    return queue.enqueue('logged', 'secret', { manager });
  });
  expect(await queue.result(id)).toEqual(resultFor('secret'));
  expect(printed.join()).toContain('their own');
  expect([...printed, ...logs].join()).not.toContain('secret');
});

test('two apps drain one queue where the server defaults to SERIALIZABLE', async () => {
  const strict = await createDatabase();
  await strict.query(
    `alter database ${strict.name} set default_transaction_isolation = serializable`,
  );
  const runs = [];
  const options = { providers: [handler('strict', (job) => void runs.push(job.payload))] };
  const apps = [await startApp(strict, options), await startApp(strict, options)];
  const numbers = Array.from({ length: 400 }, (_, n) => n);
  await Promise.all(
    numbers.map(async (n) => {
      const { queue, dataSource } = apps[n % 2];
      const { id } = await (n % 10
        ? queue.enqueue('strict', n)
        : dataSource.transaction((manager) => queue.enqueue('strict', n, { manager })));
      await queue.result(id);
    }),
  );
  await Promise.all(apps.map((app) => app.close()));
  expect(runs.sort((a, b) => a - b)).toEqual(numbers);
  expect(apps.flatMap((app) => app.logs).join('\n')).not.toMatch(/failed/);
});

test('a listener given as a pg config is used', async () => {
  const listener = { connectionString: db.directUrl };
  const { app } = await start({ listener });
  expect(app.get(Notifier).state).toBe('listening');
});

describe('on a server that asks for a password, the listener connects as the DataSource does', () => {
  const password = 'p@ss/word';
  let server;
  let address;

  beforeAll(async () => {
    server = await startCluster();
    address = { host: '127.0.0.1', port: server.port, database: 'shop' };
    await query(server.url, `create role shop login password '${password}'`);
    await query(server.url, 'create database shop owner shop');
    await query(
      server.url,
      `do $$ begin
        execute format('copy (values (%L), (%L)) to %L', 'host all postgres all trust',
          'host all all all scram-sha-256', current_setting('hba_file'));
        perform pg_reload_conf();
      end $$`,
    );
  });

  const urlWith = (secret) =>
    `postgres://shop:${encodeURIComponent(secret)}@127.0.0.1:${server.port}/shop`;

  test('and a wrong password is refused', async () => {
    await expect(query(urlWith('wrong'), 'select')).rejects.toThrow(/password/);
  });

  test.each([
    ['a URL', () => ({ url: urlWith(password) })],
    ['fields', () => ({ ...address, username: 'shop', password })],
    [
      'a password function',
      () => ({ ...address, username: 'shop', password: async () => password }),
    ],
    ['extra', () => ({ ...address, username: 'nobody', extra: { user: 'shop', password } })],
    [
      'replication',
      () => ({
        replication: {
          master: { ...address, username: 'shop', password },
          slaves: [{ url: `${server.url}?options=-c%20default_transaction_read_only=on` }],
          defaultMode: 'slave',
        },
      }),
    ],
  ])('with %s', async (name, form) => {
    const app = await startApp(
      { url: undefined, directUrl: undefined },
      { typeorm: form(), providers: [everything(name)] },
    );
    expect(app.app.get(Notifier).state).toBe('listening');
    expect(await app.queue.result((await app.queue.enqueue(name, 1)).id)).toEqual(resultFor(1));
    await app.close();
  });
});

describe("a listener with an address of its own keeps the DataSource's TLS", () => {
  let server;

  beforeAll(async () => {
    server = await startCluster();
    // The server runs it, so that the key is in its folder and belongs to its user.
    const certify =
      'openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout server.key -out server.crt';
    await query(server.url, `copy (select where false) to program '${certify}'`);
    await query(server.url, 'alter system set ssl = on');
    await query(server.url, 'select pg_reload_conf()');
    await until(async () => (await query(server.url, 'show ssl'))[0].ssl === 'on');
  });

  test.each([
    ['as a URL', () => server.url, true],
    ['as a pg config', () => ({ connectionString: server.url }), true],
    ['unless its URL says otherwise', () => `${server.url}?sslmode=disable`, false],
    ['unless its config does', () => ({ connectionString: server.url, ssl: false }), false],
  ])('%s', async (_, listener, ssl) => {
    const app = await startApp(
      { url: server.url, directUrl: server.url },
      { typeorm: { ssl: { rejectUnauthorized: false } }, listener: listener() },
    );
    const sessions = await query(
      server.url,
      `select ssl from pg_stat_ssl join pg_stat_activity using (pid)
      where application_name = 'nestjs-pg-queue listener' order by backend_start desc limit 1`,
    );
    await app.close();
    expect(sessions).toEqual([{ ssl }]);
  });
});
