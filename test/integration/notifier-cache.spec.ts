import { AsyncLocalStorage } from 'node:async_hooks';
import { notifyTrigger } from '../../packages/notifier/src/index.js';
import { createDatabase, gate, startProxy, until } from '../support/index.js';
import { record, startNotifier } from './notifier-harness.js';

const db = await createDatabase();

/** A cache whose values say which load made them. */
async function startCache({ where = db, options = undefined, wait = () => undefined } = {}) {
  const made = await startNotifier(where);
  let loads = 0;
  const load = async (key) => {
    const value = `${key}#${++loads}`;
    await wait();
    return value;
  };
  const cache = made.notifier.cache('keys', load, options);
  const { seen, first } = await record(made.notifier, 'keys');
  const invalidate = async (key) => {
    const count = seen.length;
    await made.notifier.notify('keys', key);
    await first(count + 1);
  };
  const get = (...keys) => Promise.all(keys.map((key) => cache.get(key)));
  return { ...made, cache, get, invalidate };
}

describe('cache', () => {
  test('a message drops its key, and an empty one drops all', async () => {
    const { get, invalidate } = await startCache();
    expect(await get('a', 'a', 7)).toEqual(['a#1', 'a#1', '7#2']);
    await invalidate('7');
    expect(await get('a', 7)).toEqual(['a#1', '7#3']);
    await invalidate('');
    expect(await get('a', 7)).toEqual(['a#4', '7#5']);
  });

  test('a load that was invalidated on its way is neither kept nor joined', async () => {
    const release = gate();
    const waits = [release];
    const { cache, invalidate } = await startCache({ wait: () => waits.pop() });
    const stale = cache.get('a');
    await invalidate('a');
    expect(await cache.get('a')).toBe('a#2');
    release.open();
    expect(await stale).toBe('a#1');
    expect(await cache.get('a')).toBe('a#2');
  });

  test('a failed load is not kept', async () => {
    const failures = [new Error('no')];
    const { cache } = await startCache({
      wait: () => failures[0] && Promise.reject(failures.pop()),
    });
    await expect(cache.get('a')).rejects.toThrow('no');
    expect(await cache.get('a')).toBe('a#2');
  });

  test('nothing is kept while the connection is away, or after close', async () => {
    const proxy = await startProxy(db.directUrl);
    const { get, cache, notifier } = await startCache({ where: { ...db, directUrl: proxy.url } });
    await get('a');
    proxy.refuse();
    proxy.cut();
    await until(() => notifier.state === 'reconnecting');
    expect(await get('a', 'a')).toEqual(['a#2', 'a#3']);
    proxy.resume();
    await notifier.ready('keys');
    expect(await get('a', 'a')).toEqual(['a#4', 'a#4']);
    cache.close();
    expect(await get('a', 'a')).toEqual(['a#5', 'a#6']);
  });

  test('max and ttl bound the entries', async () => {
    const small = await startCache({ options: { max: 1 } });
    expect(await small.get('a', 'b', 'a')).toEqual(['a#1', 'b#2', 'a#3']);
    const brief = await startCache({ options: { ttl: '20ms' } });
    await until(async () => (await brief.cache.get('a')) === 'a#2');
    await expect(brief.cache.get({})).rejects.toThrow('a string or a number');
  });

  test("a load does not see the caller's async context", async () => {
    const storage = new AsyncLocalStorage();
    const { notifier } = await startNotifier(db);
    const cache = notifier.cache('keys', () => storage.getStore() ?? 'none');
    expect(await storage.run('transaction', () => cache.get('a'))).toBe('none');
  });
});

describe('notifyTrigger', () => {
  test('sends the old and new keys, and an empty payload where no key will do', async () => {
    const channel = `it's $body$ \\`;
    const { up, down } = notifyTrigger({ table: 'My App.Fl"ags', channel, keyColumn: 'changed' });
    const table = '"My App"."Fl""ags"';
    await db.query(`CREATE SCHEMA "My App"; CREATE TABLE ${table} (changed text); ${up} ${up}`);
    const { notifier } = await startNotifier(db);
    const { first } = await record(notifier, channel);
    for (const sql of [
      `INSERT INTO ${table} VALUES ('a')`,
      `UPDATE ${table} SET changed = 'a'`,
      `UPDATE ${table} SET changed = 'b'`,
      `DELETE FROM ${table}`,
      `INSERT INTO ${table} VALUES (NULL)`,
      `INSERT INTO ${table} VALUES (repeat('x', 8000))`,
      `INSERT INTO ${table} VALUES (chr(1) || 'pgq:0123456789abcdef:1/1:other')`,
      `TRUNCATE ${table}`,
      `${down} INSERT INTO ${table} VALUES ('unheard')`,
    ]) {
      await db.query(sql);
    }
    await notifier.notify(channel, 'end');
    expect(await first(10)).toEqual(['a', 'a', 'a', 'b', 'b', '', '', '', '', 'end']);
  });

  test('without a key column it sends one empty payload a statement', async () => {
    const { up } = notifyTrigger({ table: 'plans', channel: 'plans' });
    await db.query(`CREATE TABLE plans (id int); ${up}`);
    const { notifier } = await startNotifier(db);
    const { first } = await record(notifier, 'plans');
    await db.query('INSERT INTO plans VALUES (1), (2)');
    await notifier.notify('plans', 'end');
    expect(await first(2)).toEqual(['', 'end']);
  });

  test('two key columns of a table can share a channel, and are removed apart', async () => {
    const [byId, byEmail] = ['id', 'email'].map((keyColumn) =>
      notifyTrigger({ table: 'users', channel: 'users', keyColumn }),
    );
    await db.query(`CREATE TABLE users (id int, email text); ${byId.up} ${byEmail.up}`);
    const { notifier } = await startNotifier(db);
    const { seen } = await record(notifier, 'users');
    await db.query("INSERT INTO users VALUES (1, 'a')");
    await db.query(`${byEmail.down} INSERT INTO users VALUES (2, 'b')`);
    await notifier.notify('users', 'end');
    await until(() => seen.includes('end'));
    expect(seen.sort()).toEqual(['1', '2', 'a', 'end']);
  });

  test('a wrong column fails the migration, and a wrong option the call', async () => {
    await db.query('CREATE TABLE prices (id int)');
    const { up } = notifyTrigger({ table: 'prices', channel: 'prices', keyColumn: 'sku' });
    await expect(db.query(up)).rejects.toThrow('"sku" does not exist');
    expect(() => notifyTrigger({ table: 'a.b.c', channel: 'c' })).toThrow('schema.table');
    expect(() => notifyTrigger({ table: 'a' })).toThrow('channel');
  });
});
