import { AsyncLocalStorage } from 'node:async_hooks';
import { jest } from '@jest/globals';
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
  test('a load that never ends does not hang its key for good', async () => {
    const waits = [new Promise(() => {})];
    const { cache } = await startCache({ wait: () => waits.pop() });
    void cache.get('a');
    const getLater = (ms) => {
      const now = jest.spyOn(performance, 'now').mockReturnValue(performance.now() + ms);
      const value = cache.get('a');
      now.mockRestore();
      return value;
    };
    expect([await getLater(31_000), await getLater(600_000)]).toEqual(['a#2', 'a#2']);
  });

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
