import { once } from 'node:events';
import { createConnection, createServer } from 'node:net';
import pg from 'pg';
import { PoolExecutor, QueueDatabase } from '@pg-queue/queue';
import { enqueueMany } from '../../packages/queue/src/enqueue/calls.js';
import { readStats } from '../../packages/queue/src/operate/admin/stats/calls.js';
import { runLongCommand } from '../../packages/queue/src/operate/maintenance/long-command.js';
import {
  createDatabase,
  disposable,
  openPool,
  query,
  session,
  startPooler,
  startProxy,
  until,
} from '../support/index.js';
import { connect, migratedDatabase } from './maintenance-harness.js';

const db = await migratedDatabase();
const pooler = await startPooler(db.directUrl);
const lockJobs = () => session(db.directUrl, 'begin; lock pgqueue.job');
const nobodyWaits = () =>
  until(async () => {
    const waiting = await db.query(
      "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'",
    );
    return waiting.length === 0;
  });
const CANCEL_REQUEST = 80877102;
const ONE_JOB = { queue: 'q', payloads: '[1]', options: null, sender: null };

describe.each([
  ['directly', db.directUrl],
  ['through PgBouncer', pooler.url],
])('a statement that waits for a lock, %s', (_, url) => {
  test('is cancelled on the server, and a read says that it was one', async () => {
    const lock = await lockJobs();
    const { database } = connect(url);
    await expect(
      database.call(readStats, { queue: 'q' }, { timeoutMs: 1000 }),
    ).rejects.toMatchObject({
      code: 'WAIT_TIMEOUT',
      message: expect.stringMatching(/^A read took over 1000 ms, so it was cancelled/),
    });
    await expect(database.call(enqueueMany, ONE_JOB, { timeoutMs: 1000 })).rejects.toMatchObject({
      code: 'DATABASE_UNAVAILABLE',
      message: expect.stringMatching(/changed nothing/),
    });
    await nobodyWaits();
    await lock.end();
    expect(await db.query('table pgqueue.job')).toEqual([]);
  });

  test("is cancelled when the app's query_timeout gives up on it", async () => {
    const lock = await lockJobs();
    const pool = new pg.Pool({ connectionString: url, query_timeout: 500 });
    disposable(() => pool.end());
    const database = new QueueDatabase(new PoolExecutor(() => pool), 'pgqueue');
    await expect(database.call(enqueueMany, ONE_JOB)).rejects.toMatchObject({
      code: 'OUTCOME_UNKNOWN',
    });
    await nobodyWaits();
    await lock.end();
  });
});

test('a write is known to have failed behind a pooler that resets the socket of its cancel', async () => {
  const { hostname, port } = new URL(db.directUrl);
  const relay = createServer((client) =>
    client.once('data', (first) => {
      const server = createConnection(Number(port), hostname);
      for (const socket of [client, server]) socket.on('error', () => undefined);
      server.write(first);
      if (first.readInt32BE(4) === CANCEL_REQUEST) client.resetAndDestroy();
      else client.pipe(server).pipe(client);
    }),
  );
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  disposable(() => void relay.close());
  const url = Object.assign(new URL(db.directUrl), { port: relay.address().port }).href;
  const lock = await lockJobs();
  const write = connect(url).database.call(enqueueMany, ONE_JOB, { timeoutMs: 500 });
  await expect(write).rejects.toMatchObject({
    code: 'DATABASE_UNAVAILABLE',
    message: expect.stringMatching(/changed nothing/),
  });
  await lock.end();
});

test('an ordinary error of class XX keeps its message', async () => {
  const raise = `do $$ begin raise 'no such shard' using errcode = 'XX000'; end $$`;
  await expect(connect(db.url).database.pool.query(raise)).rejects.toMatchObject({
    code: 'DATABASE_ERROR',
    message: expect.stringContaining('no such shard'),
  });
});

test("a long command outlasts the app's query_timeout", async () => {
  const pool = new pg.Pool({ connectionString: db.url, query_timeout: 500 });
  disposable(() => pool.end());
  const { database } = connect(db.url);
  const { signal } = new AbortController();
  const context = { database, pool, connection: database.pool, patienceMs: 60_000, signal };
  await expect(runLongCommand('select pg_sleep(0.7)', context)).resolves.toBeUndefined();
});

test('a read that meets a lock timeout says that it was one', async () => {
  const lock = await lockJobs();
  const { database } = connect(`${db.directUrl}?options=-c%20lock_timeout%3D50`);
  await expect(database.call(readStats, { queue: 'q' })).rejects.toMatchObject({
    code: 'WAIT_TIMEOUT',
    message: expect.stringMatching(/^A read gave up waiting for a lock/),
  });
  await lock.end();
});

test('a read whose connection fails is not said to have an unknown outcome', async () => {
  const proxy = await startProxy(db.directUrl);
  void proxy.dropReply(/read_stats/, 'cut');
  await expect(connect(proxy.url).database.call(readStats, { queue: 'q' })).rejects.toMatchObject({
    code: 'DATABASE_UNAVAILABLE',
    message: expect.stringMatching(/during a read/),
  });
});

test.each([
  ['FATAL', '25P04', 'OUTCOME_UNKNOWN', 0],
  ['FATAL', '53200', 'OUTCOME_UNKNOWN', 0],
  ['ВАЖНО', '25P04', 'OUTCOME_UNKNOWN', 0],
  ['ВАЖНО', '53200', 'DATABASE_ERROR', 0],
  ['ERROR', '53200', 'DATABASE_ERROR', 1],
  ['ERROR', 'XX000', 'DATABASE_ERROR', 1],
  ['FATAL', 'XX000', 'OUTCOME_UNKNOWN', 0],
  ['ПАНИКА', 'XX000', 'OUTCOME_UNKNOWN', 0],
])('%s %s gives %s, and leaves %i connections', async (severity, code, ours, left) => {
  const pool = openPool(db.url, 1).on('connect', (client) => {
    client.query = () => Promise.reject(Object.assign(new Error('no'), { severity, code }));
  });
  await expect(new PoolExecutor(() => pool).query('select')).rejects.toMatchObject({ code: ours });
  expect(pool.totalCount).toBe(left);
});

describe('the characters of a database', () => {
  async function databaseIn(encoding: string) {
    const { name, directUrl } = await createDatabase();
    await query(db.directUrl, `drop database ${name}`);
    await query(
      db.directUrl,
      `create database ${name} template template0 locale 'C' encoding '${encoding}'`,
    );
    const { pool, database } = connect(directUrl);
    await (database.pool as PoolExecutor).adaptToServer();
    return { pool, database, charset: database.charset };
  }

  test.each([
    ['LATIN1', 'é', '€'],
    ['WIN1252', '€', 'ж'],
    ['EUC_JP', '日', '😀'],
  ])('%s holds %s, and JSON carries %s', async (encoding, held, missing) => {
    const { pool, charset } = await databaseIn(encoding);
    charset.check({ group: held }, 'enqueue');
    expect(() => charset.check({ group: missing }, 'enqueue')).toThrow(
      new RegExp(`^enqueue.group has the character U\\+\\w+, which this ${encoding} database`),
    );
    const value = { [missing]: `\\${missing}${held}` };
    const json = JSON.stringify(value);
    const { rows } = await pool.query(
      'select $1::json as plain, ($2::jsonb ->> 0)::json as nested',
      [charset.escape(json), charset.escapeInStrings(JSON.stringify([json]))],
    );
    expect(rows).toEqual([{ plain: value, nested: value }]);
  });

  test("a call with a missing one never reaches the caller's transaction", async () => {
    const { database } = await databaseIn('LATIN1');
    const via = { query: () => Promise.reject(new Error('It was sent.')) };
    await expect(database.call(readStats, { queue: '€' }, { via })).rejects.toMatchObject({
      code: 'INVALID_OPTION',
      message: expect.stringMatching(/U\+20AC, which this LATIN1 database cannot hold/),
    });
  });
});
