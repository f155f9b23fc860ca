import pg from 'pg';
import { createDatabase, query, startProxy, until } from './index.js';

const db = await createDatabase();

async function connect(url, name) {
  const client = new pg.Client({ connectionString: url, application_name: name });
  await client.on('error', () => undefined).connect();
  return client;
}

test('a statement whose reply is dropped has still committed', async () => {
  const proxy = await startProxy(db.directUrl);
  await query(proxy.url, 'CREATE TABLE notes (body text)');
  const dropped = proxy.dropReply(/INSERT/);
  await expect(query(proxy.url, 'INSERT INTO notes VALUES ($1)', ['a'])).rejects.toThrow();
  await dropped;
  expect(await query(proxy.url, 'TABLE notes')).toEqual([{ body: 'a' }]);
});

test('one connection can be cut, and new ones refused', async () => {
  const proxy = await startProxy(db.directUrl);
  const [one, other] = [await connect(proxy.url, 'one'), await connect(proxy.url, 'other')];
  proxy.connections.find((connection) => connection.applicationName === 'one').cut();
  await expect(one.query('SELECT')).rejects.toThrow();

  proxy.refuse(1);
  await expect(query(proxy.url, 'SELECT')).rejects.toThrow();
  expect(await query(proxy.url, 'SELECT 1 AS n')).toEqual([{ n: 1 }]);
  expect((await other.query('SELECT 2 AS n')).rows).toEqual([{ n: 2 }]);
});

test('a silent proxy holds back even a close, until it resumes', async () => {
  const proxy = await startProxy(db.directUrl);
  const client = await connect(proxy.url, 'silenced');
  let ended = false;
  client.on('end', () => (ended = true));
  proxy.silence();
  await db.query(
    'SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE client_port = $1',
    [proxy.connections[0].clientPort],
  );
  expect(ended).toBe(false);
  proxy.resume();
  await until(() => ended);
});

test('delay is added in both directions', async () => {
  const proxy = await startProxy(db.directUrl);
  const client = await connect(proxy.url, 'slow');
  proxy.delay = 50;
  const start = performance.now();
  await client.query('SELECT');
  expect(performance.now() - start).toBeGreaterThanOrEqual(100);
});
