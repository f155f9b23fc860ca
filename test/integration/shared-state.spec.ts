import { AsyncLocalStorage } from 'node:async_hooks';
import { jest } from '@jest/globals';
import { CACHE_MANAGER, CacheModule } from '@nestjs/cache-manager';
import { Controller, Get, Injectable } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import fc from 'fast-check';
import { Keyv } from 'keyv';
import { aesGcmCodec, Locks, QueueAdmin, QueueService, SharedValues } from 'nestjs-pg-queue';
import { PgKeyvStore } from 'nestjs-pg-queue/keyv';
import { PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { PgThrottlerStorage } from 'nestjs-pg-queue/throttler';
import { createDatabase, gate, session, startProxy, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { countCalls, refusal } from './jobs-harness.js';
import { makeNestRequirable } from './requirable-nest.js';

await makeNestRequirable();
const { ThrottlerGuard, ThrottlerModule, ThrottlerStorageService } =
  jest.requireActual<any>('@nestjs/throttler');

const db = await createDatabase();
const HOUR = 3_600_000;

/** The poll is too rare to help, so a waiter that gets its lock was told of it. */
async function start(options = {}, through: { url: string; directUrl: string } = db) {
  const started = await startApp(through, { pollInterval: '1h', ...options });
  const values = started.app.get(SharedValues);
  const storage = new PgThrottlerStorage(values);
  const hit = (key, limit, ttl = HOUR, block = ttl) =>
    storage.increment(key, ttl, limit, block, 'default');
  return {
    ...started,
    values,
    hit,
    locks: started.app.get(Locks),
    admin: started.app.get(QueueAdmin),
  };
}

const heldKeys = async () => (await one.admin.locks()).map(({ key }) => key);

const locking = (job) =>
  ({
    inside: () => job.step('work', () => one.locks.run('step', () => 'stepped')),
    around: () => one.locks.run('step', () => job.sleep('nap', '1h')).catch(({ code }) => code),
    completing: () => job.completeWith(() => one.locks.run('step', () => 1).then(heldKeys)),
  })[job.payload]();

const one = await start({
  providers: [handler('plain', () => 'done'), handler('locking', locking)],
  typeorm: { poolSize: 4 },
});
const two = await start();
const proxy = await startProxy(db.directUrl);
const far = await start(
  { lease: '10m', pollInterval: 100 },
  { url: proxy.url, directUrl: proxy.url },
);
const { values } = one;
const either = (n: number) => (n % 2 ? one : two);
afterEach(() => void jest.restoreAllMocks());

const expire = (key: string) =>
  db.query(`update pgqueue.shared_value set expires_at = now() where key = $1`, [key]);
const hoursLeft = async (key: string) =>
  (
    await db.query(
      `select round(date_part('epoch', expires_at - now()) / 3600) as hours from pgqueue.shared_value where key = $1`,
      [key],
    )
  )[0].hours;

describe('values', () => {
  test('arrive in another process as they were set, under any key', async () => {
    const all = [
      null,
      false,
      0,
      '',
      'a\nb\0\ud800',
      '!',
      { at: new Date(5), n: 2n, m: new Map([[1, [2]]]) },
    ];
    const keys = all.map((_, n) => `kinds "{\\,\n% é😀 NULL ${n}`);
    await Promise.all(all.map((value, n) => values.set(keys[n], value)));
    expect(await two.values.getMany([...keys, 'none', keys[0]])).toEqual([...all, undefined, null]);
    expect(await two.values.getMany([])).toEqual([]);
  });

  test('concurrent calls share statements, and a key takes its writes in order', async () => {
    const writes = countCalls('write_values');
    const replies = await Promise.all([
      values.set('order', 1),
      values.increment('order', 2),
      values.set('order', 9, { ifAbsent: true }),
      values.take('order'),
      values.delete('order'),
      values.increment('order', -1),
    ]);
    expect([replies, writes()]).toEqual([[true, 3, false, 3, false, -1], 1]);
    await Promise.all([values.set('twice', 1), values.set('twice', 2)]);
    expect(await values.get('twice')).toBe(2);
    const reads = countCalls('read_values');
    expect([await Promise.all(times(50, () => values.get('order'))), reads()]).toEqual([
      times(50, () => -1),
      1,
    ]);
  });

  test('of two processes, one call wins a take or an ifAbsent, and no increment is lost', async () => {
    const won = await Promise.all(
      times(40, (n) => either(n).values.set('race', n, { ifAbsent: true })),
    );
    const taken = await Promise.all(times(40, (n) => either(n).values.take('race')));
    expect([won.filter(Boolean), taken.filter((n) => n !== undefined)]).toEqual([
      [true],
      [won.indexOf(true)],
    ]);
    const sums = await Promise.all(times(600, (n) => either(n).values.increment(`sum ${n % 3}`)));
    expect(sums.sort((a, b) => a - b)).toEqual(times(600, (n) => 1 + Math.floor(n / 3)));
  });

  test("a set replaces the ttl, a counter's counts from the first, and what has expired is pruned", async () => {
    await values.increment('ttl', 5, { ttl: '2h' });
    await values.increment('ttl', 1, { ttl: '9h' });
    expect(await hoursLeft('ttl')).toBe(2);
    await expire('ttl');
    expect([await values.get('ttl'), await values.take('ttl'), await values.delete('ttl')]).toEqual(
      [undefined, undefined, false],
    );
    expect([await values.increment('ttl', 1, { ttl: '9h' }), await hoursLeft('ttl')]).toEqual([
      1, 9,
    ]);
    await expire('ttl');
    expect([await values.set('ttl', 'x', { ifAbsent: true }), await hoursLeft('ttl')]).toEqual([
      true,
      null,
    ]);
    await values.set('brief', 1, { ttl: 1 });
    await one.hit('brief', 1, 1);
    const left = `select from pgqueue.shared_value where key = 'brief' union all select from pgqueue.hit_count`;
    await until(async () => (await db.query(left)).length === 0);
  });

  test('a prefix is plain text, and may cover more than a page', async () => {
    await Promise.all(
      [...times(1100, (n) => `p%_${n}`), 'p%', 'pxy1', 'p%`'].map((key) => values.set(key, 1)),
    );
    await expire('p%_7');
    expect(await values.deleteByPrefix('p%_')).toBe(1099);
    expect(await values.getMany(['p%', 'pxy1', 'p%`', 'p%_1099'])).toEqual([1, 1, 1, undefined]);
  });

  test('a reply that would be too large comes in parts', async () => {
    const large = 'x'.repeat(9_000_000);
    await values.set('large', large);
    const reads = countCalls('read_values');
    const read = await values.getMany<string>(['large', 'large', 'none', 'large']);
    expect([read.map((text) => text?.length), reads()]).toEqual([[9e6, 9e6, undefined, 9e6], 5]);
    await values.delete('large');
  });

  test('an open transaction holds up only the keys that it wrote, and takes no more of the pool', async () => {
    const undone = one.dataSource.transaction(async (manager) => {
      await values.set('held', 100, { manager });
      expect([await values.get('held', { manager }), await values.get('held')]).toEqual([
        100,
        undefined,
      ]);
      const waiting = times(30, () => values.increment('held'));
      expect(await values.increment('free')).toBe(1);
      waiting.push(values.increment('held'));
      expect(await one.queue.result((await one.queue.enqueue('plain', 1)).id)).toBe('done');
      throw Object.assign(new Error('undo'), { waiting });
    });
    const { waiting, message } = await undone.catch((error) => error);
    expect([message, await Promise.all(waiting)]).toEqual(['undo', times(31, (n) => n + 1)]);
  });

  test('transactions that hold the whole pool can still use a cache', async () => {
    const cache = new Keyv(new PgKeyvStore(values), { namespace: 'full', throwOnErrors: true });
    let begun = 0;
    const uses = times(6, (n) =>
      one.dataSource.transaction(async () => {
        begun++;
        await until(() => begun >= 4);
        await cache.set(`${n}`, n);
        return cache.get(`${n}`);
      }),
    );
    expect(await Promise.all(uses)).toEqual(times(6, (n) => n));
  });

  test('bad input is refused by name, and leaves a transaction usable', async () => {
    await values.set('word', 'secret');
    await values.set('most', Number.MAX_SAFE_INTEGER);
    await one.dataSource.transaction(async (manager) => {
      const calls: [Promise<unknown>, string, RegExp][] = [
        [values.get(''), 'INVALID_NAME', /key of get/],
        [values.set('é'.repeat(513), 1, { manager }), 'INVALID_NAME', /1024 bytes/],
        [values.deleteByPrefix(''), 'INVALID_NAME', /deleteByPrefix/],
        [values.getMany(times(10_001, String)), 'INVALID_OPTION', /at most 10000/],
        [values.set('k', undefined, { manager }), 'INVALID_PAYLOAD', /undefined/],
        [values.set('k', 'x'.repeat(2 ** 24), { manager }), 'PAYLOAD_TOO_LARGE', /shared value/],
        [values.set('k', 1, { ttl: 0, manager }), 'INVALID_OPTION', /set\.ttl/],
        [values.set('k', 1, 60 as never), 'INVALID_OPTION', /an object/],
        [values.increment('k', 0.5, { manager }), 'INVALID_OPTION', /whole number/],
        [values.increment('word', 1, { manager }), 'INVALID_STATE', /no whole number/],
        [values.increment('most'), 'INVALID_STATE', /safe integer/],
      ];
      await Promise.all(
        calls.map(([call, code, text]) => expect(call).rejects.toMatchObject(refusal(code, text))),
      );
      expect(await values.deleteByPrefix('wor', { manager })).toBe(1);
    });
    const flood = await Promise.allSettled(times(15, () => values.getMany(times(10_000, String))));
    expect(flood.at(-1)).toMatchObject({ reason: refusal('BACKLOG_FULL', /reads/) });
  });

  test('the codec hides what is set, and a number among that can still be added to', async () => {
    const coded = await start({ codec: aesGcmCodec([Buffer.alloc(32, 1)]) });
    await Promise.all([
      coded.values.set('coded text', 'secret'),
      coded.values.set('coded number', 987654),
    ]);
    const stored = await db.query(`select value from pgqueue.shared_value where key like 'coded%'`);
    expect(JSON.stringify(stored)).not.toMatch(/secret|987654/);
    await expect(values.get('coded text')).rejects.toMatchObject(refusal('DECODE_FAILED'));
    const sums = await Promise.all(times(5, () => coded.values.increment('coded number')));
    expect([sums.sort(), await coded.values.take('coded text')]).toEqual([
      times(5, (n) => 987655 + n),
      'secret',
    ]);
    void coded.values.set('unawaited', 1);
    await coded.close();
    expect(await db.query(`select from pgqueue.shared_value where key = 'unawaited'`)).toHaveLength(
      1,
    );
  });
});

test('a Keyv takes any key, and sees and clears only its own namespace', async () => {
  const [a, ab] = ['a', 'a:b'].map(
    (namespace) =>
      new Keyv(new PgKeyvStore(values), { namespace, useKeyPrefix: false, throwOnErrors: true }),
  );
  const keys = ['b:1', '#', 'x\0', `/search?q=${'x'.repeat(5000)}`];
  await Promise.all([
    ...keys.map((key) => a.set(key, key.length, 1.5 * HOUR + 0.5)),
    ab.set('1', 'other'),
    values.set('a:1', 'mine'),
  ]);
  const seen = [];
  for await (const entry of a.iterator(undefined)) seen.push(entry);
  expect(new Map(seen)).toEqual(new Map(keys.map((key) => [key, key.length])));
  expect(await a.get(keys)).toEqual([3, 1, 2, 5010]);
  await a.clear();
  expect([await a.has(keys[3]), await ab.get('1'), await values.get('a:1')]).toEqual([
    false,
    'other',
    'mine',
  ]);
});

test('a store is refused to a Keyv of another namespace, and follows its only one', async () => {
  const store = new PgKeyvStore(values);
  const first = new Keyv(store);
  first.namespace = 'first';
  await first.set('k', 1);
  expect(() => new Keyv(store, { namespace: 'second' })).toThrow(/new PgKeyvStore for each Keyv/);
  expect(await new Keyv(new PgKeyvStore(values), { namespace: 'first' }).get('k')).toBe(1);
  expect(await first.get('k')).toBe(1);
});

test('a Keyv does not go on serving a value whose successor was too large', async () => {
  const cache = new Keyv(new PgKeyvStore(values), { namespace: 'large' });
  await cache.set('report', 'old');
  expect(await cache.set('report', 'x'.repeat(2 ** 24))).toBe(false);
  expect(await cache.get('report')).toBeUndefined();
});

describe('the throttler', () => {
  const PASS = `
    update pgqueue.hit_count set resets_at = resets_at - $1::interval, blocked_until = blocked_until - $1,
      ends = array(select e - $1 from unnest(ends) e)`;

  test('answers as its built-in storage does', async () => {
    const rule = fc.record({
      limit: fc.nat(4),
      ttl: fc.integer({ min: 1, max: 4 }),
      block: fc.nat(5),
    });
    const step = fc.record({
      hours: fc.nat(3),
      hits: fc.array(fc.tuple(fc.nat(1), fc.nat(4)), { maxLength: 6 }),
    });
    let now = Date.now();
    let run = 0;
    jest.spyOn(Date, 'now').mockImplementation(() => now);
    // Real time passes too, so times are compared in hours. A passing hit's time of block means nothing.
    const inHours = ({ timeToExpire, timeToBlockExpire, ...rest }) => ({
      ...rest,
      reset: Math.round(timeToExpire / 3600),
      retry: rest.isBlocked && Math.round(timeToBlockExpire / 3600),
    });
    const property = fc.asyncProperty(
      rule,
      rule,
      fc.array(step, { minLength: 8 }),
      async (usual, other, steps) => {
        const builtIn = new ThrottlerStorageService();
        run++;
        for (const [n, { hours, hits }] of steps.entries()) {
          const calls = hits.map(([key, which]) => {
            const { limit, ttl, block } = which ? usual : other;
            return [`${run} ${key}`, ttl * HOUR, limit, block * HOUR, 'default'] as const;
          });
          const ours = new PgThrottlerStorage(either(n).values);
          const [got, wanted] = await Promise.all(
            [ours, builtIn].map((storage) =>
              Promise.all(calls.map((call) => storage.increment(...call))),
            ),
          );
          expect(got.map(inHours)).toEqual(wanted.map(inHours));
          now += hours * HOUR;
          await one.dataSource.query(PASS, [`${hours} hours`]);
        }
        builtIn.onApplicationShutdown();
      },
    );
    await fc.assert(property, { seed: 25, numRuns: 25 });
  });

  test('lets exactly the limit through a flood on two processes, and a row stays small', async () => {
    const records = await Promise.all(times(2000, (n) => either(n).hit('flood', 77)));
    expect(records.filter(({ isBlocked }) => !isBlocked)).toHaveLength(77);
    // Each has a rule of its own, so each is a hit by itself.
    const many = await Promise.all(times(400, (n) => one.hit('many', Infinity, HOUR + n * 60_000)));
    expect(many.at(-1).totalHits).toBe(400);
    const [{ max }] = await db.query('select max(cardinality(ends)) from pgqueue.hit_count');
    expect(max).toBeLessThanOrEqual(150);
  });

  test('a key for which the table has no room is limited in its process', async () => {
    await db.query('delete from pgqueue.hit_count');
    await one.hit('crowded', 2);
    await db.query(`
      with gone as (delete from pgqueue.hit_count returning key)
      insert into pgqueue.hit_count
      select key # n, now(), null, now() + '1h', 0, '{}', '{}' from gone, generate_series(1, 64) n`);
    const records = await Promise.all(times(3, () => one.hit('crowded', 2)));
    expect(records.map(({ isBlocked }) => isBlocked)).toEqual([false, true, true]);
    expect(await db.query('select from pgqueue.hit_count')).toHaveLength(64);
  });

  test('while Postgres is away, a process goes on from the counts that it knew', async () => {
    await Promise.all([
      ...times(2, () => far.hit('near', 3)),
      ...times(2, () => far.hit('over', 1)),
    ]);
    proxy.refuse();
    proxy.cut();
    const blocked = async (key, limit) => (await far.hit(key, limit)).isBlocked;
    expect([await blocked('over', 1), await blocked('near', 3), await blocked('near', 3)]).toEqual([
      true,
      false,
      true,
    ]);
    proxy.resume();
    await Promise.all(times(2, () => one.hit('later', 1)));
    await until(async () => (await far.hit('later', 1e6)).isBlocked);
  });
});

describe('locks', () => {
  /** Takes a lock, and holds it until `leave`. */
  async function hold({ locks }, key: string) {
    const [entered, left] = [gate<any>(), gate()];
    const ended = locks.run(key, (lock) => (entered.open(lock), left)).catch((error) => error);
    return { lock: await entered, leave: () => (left.open(), ended) };
  }
  const waiting = (count: number) =>
    until(async () => (await one.admin.locks())[0]?.waiting === count);

  test('pass among transactions that hold the whole pool', async () => {
    let begun = 0;
    const runs = times(6, (n) =>
      one.dataSource.transaction(async () => {
        begun++;
        await until(() => begun >= 4);
        return one.locks.run('crowded', () => n);
      }),
    );
    expect(await Promise.all(runs)).toEqual(times(6, (n) => n));
  });

  test('wait for a full pool once, and not for each statement', async () => {
    const pool = (one.dataSource.driver as any).master;
    const taken = await Promise.all(times(4, () => pool.connect()));
    await one.locks.run('crowded', () => 1);
    const connect = jest.spyOn(pool, 'connect');
    for (let n = 0; n < 20; n++) await one.locks.run('crowded', () => n);
    for (const client of taken) client.release();
    // The app's own loops may ask too.
    expect(connect.mock.calls.length).toBeLessThan(20);
  });

  test('work runs alone in the cluster, and each holder has a greater token', async () => {
    const tokens = times(3, () => []);
    const inside = new Set();
    await Promise.all(
      times(150, (n) =>
        either(n).locks.run(`alone ${n % 3}`, async ({ token }) => {
          expect(inside.has(n % 3)).toBe(false);
          inside.add(n % 3);
          tokens[n % 3].push(token);
          await new Promise(setImmediate);
          inside.delete(n % 3);
        }),
      ),
    );
    for (const list of tokens)
      expect(list.slice(1).filter((token, n) => token > list[n])).toHaveLength(49);
    // As after a restore, or a failover that has lost commits.
    await db.query(`select setval('pgqueue.lock_token', 1)`);
    expect(await one.locks.run('alone 0', ({ token }) => token)).toBeGreaterThan(tokens[0].at(-1));
  });

  test('waiters go in order, are listed, and one that gives up leaves no trace', async () => {
    const holder = await hold(one, 'line');
    const order = [];
    const runs = [];
    for (const n of [0, 1, 2, 3]) {
      runs.push(either(n).locks.run('line', () => order.push(n)));
      await waiting(n + 1);
    }
    for (const wait of [0, 5])
      await expect(two.locks.run('line', () => order.push('late'), { wait })).rejects.toMatchObject(
        refusal('LOCK_BUSY'),
      );
    await waiting(4);
    const [listed] = await two.admin.locks({ prefix: 'li' });
    expect(listed).toMatchObject({
      key: 'line',
      holder: { token: String(holder.lock.token), pid: process.pid },
    });
    expect(listed.waiters.map(({ processId }) => processId === listed.holder.processId)).toEqual([
      false,
      true,
      false,
      true,
    ]);
    expect(await two.admin.locks({ prefix: 'a' })).toEqual([]);
    await Promise.all([holder.leave(), ...runs]);
    expect(order).toEqual([0, 1, 2, 3]);
  });

  test("the work's error arrives, and a key cannot be taken inside itself", async () => {
    const { locks } = one;
    const nested = locks.run('outer', () => locks.run('inner', () => locks.run('outer', () => 1)));
    await expect(nested).rejects.toMatchObject(refusal('INVALID_STATE', /already holds/));
    const over = gate();
    const { later } = await locks.run('outer', () => ({
      later: over.then(() => locks.run('outer', () => 2)),
    }));
    over.open();
    expect(await later).toBe(2);
    await expect(locks.run('', () => 1)).rejects.toMatchObject(refusal('INVALID_NAME'));
  });

  test('a workflow may lock inside a step or its transaction, but not around a step, whoever enqueued it', async () => {
    const { locks, queue } = one;
    const run = async (how: string) => queue.result((await queue.enqueue('locking', how)).id);
    expect(await locks.run('enqueuer', () => run('inside'))).toBe('stepped');
    expect(await run('around')).toBe('INVALID_STATE');
    expect(await run('completing')).toEqual(['step']);
    await until(async () => (await heldKeys()).length === 0);
  });

  test('a transaction keeps its lock until it commits or rolls back, and may take it again', async () => {
    await db.query('create table balance as select 0 as cents');
    let inside = 0;
    const add = async (manager) => {
      expect(++inside).toBe(1);
      const [{ cents }] = await manager.query('table balance');
      await manager.query('update balance set cents = $1', [cents + 1]);
      inside--;
    };
    // More than the pool holds, so the waiters have all its connections.
    const ends = times(6, (n) =>
      one.dataSource.transaction(async (manager) => {
        const run = () => one.locks.run('balance', () => add(manager), { manager });
        await Promise.all([run(), run()]);
        await expect(one.locks.run('balance', () => 1, { wait: 0 })).rejects.toMatchObject(
          refusal('LOCK_BUSY'),
        );
        if (n % 3 === 0) throw new Error('undone');
      }),
    );
    const errors = await Promise.all(ends.map((end) => end.catch(({ message }) => message)));
    expect(errors.filter(Boolean)).toEqual(['undone', 'undone']);
    expect(await one.locks.run('balance', () => db.query('table balance'))).toEqual([{ cents: 8 }]);
  });

  test('join no transaction above READ COMMITTED, and pass a full pool at any isolation level', async () => {
    const strict = await createDatabase();
    await strict.query(
      `alter database ${strict.name} set default_transaction_isolation = serializable`,
    );
    const ambient = new AsyncLocalStorage();
    const currentManager = () => ambient.getStore();
    const app = await start({ currentManager, typeorm: { poolSize: 1 } }, strict);
    const cache = new Keyv(new PgKeyvStore(app.values), { throwOnErrors: true });
    await app.values.set('held', 1);
    await app.dataSource.transaction(async (manager) => {
      await expect(ambient.run(manager, () => app.locks.run('k', () => 1))).rejects.toMatchObject(
        refusal('INVALID_STATE', /above READ COMMITTED/),
      );
      // This write first fails at its lock timeout, which must leave the listener usable.
      const holder = await session(strict.directUrl, 'begin; delete from pgqueue.shared_value');
      const waiting = app.values.set('held', 2);
      expect(await app.locks.run('k', () => cache.set('k', 'v').then(() => cache.get('k')))).toBe(
        'v',
      );
      await holder.end();
      expect(await waiting).toBe(true);
    });
    await app.close();
  });

  test('waiters are limited, and closing refuses them and tells the holder', async () => {
    const closing = await start();
    const holder = await hold(closing, 'crowd');
    const runs = times(1001, () =>
      closing.locks.run('crowd', () => 'ran').catch(({ code }) => code),
    );
    expect(await runs.pop()).toBe('BACKLOG_FULL');
    holder.lock.signal.onabort = holder.leave;
    await closing.close();
    expect(new Set(await Promise.all(runs))).toEqual(new Set(['SHUTTING_DOWN']));
    expect(await one.locks.run('crowd', () => 'free')).toBe('free');
  });

  test('a process that loses its lease loses its locks, and its waiters ask again', async () => {
    const [lost, kept] = [await hold(two, 'lease a'), await hold(one, 'lease b')];
    const [next, again] = [
      one.locks.run('lease a', ({ token }) => token),
      two.locks.run('lease b', () => 'ran'),
    ];
    await until(async () => (await one.admin.locks()).every(({ waiting }) => waiting === 1));
    const [{ holder }] = await one.admin.locks();
    await until(
      async () =>
        (await db.query('select pgqueue.retire_process($1) as r', [holder.processId]))[0].r,
    );
    expect(await next).toBeGreaterThan(lost.lock.token);
    await until(() => lost.lock.signal.aborted);
    expect(await lost.leave()).toMatchObject(refusal('LOCK_LOST'));
    expect([await kept.leave(), await again]).toEqual([undefined, 'ran']);
  });

  test('a lost reply leaves no lock behind, and a lost commit stops the work', async () => {
    const dropped = proxy.dropReply(/change_locks/, 'cut');
    await expect(far.locks.run('reply', () => 'ran')).rejects.toMatchObject(
      refusal('DATABASE_UNAVAILABLE'),
    );
    await dropped;
    expect(await one.locks.run('reply', () => 'free')).toBe('free');

    const holder = await hold(far, 'commit');
    await db.query('delete from pgqueue.lock_request');
    await until(() => holder.lock.signal.aborted);
    expect(await holder.leave()).toMatchObject(refusal('LOCK_LOST'));
  });

  test('a holder that is cut off is told, though it cannot hear that it has lost the lock', async () => {
    const holder = await hold(far, 'cut off');
    proxy.refuse();
    proxy.cut();
    await until(() => holder.lock.signal.aborted);
    expect(await holder.leave()).toMatchObject(refusal('LOCK_LOST', /could not renew/));
    proxy.resume();
    expect(await one.locks.run('cut off', () => 'free')).toBe('free');
  });

  test('a boot hook can wait for one, in a process that hears no notifications', async () => {
    @Injectable()
    class Seeder {
      seeded?: string;
      constructor(private readonly locks: Locks) {}
      async onModuleInit() {
        this.seeded = await this.locks.run('seed', () => 'once');
      }
    }
    const holder = await hold(one, 'seed');
    const starting = start({ providers: [Seeder], listener: false });
    await waiting(1);
    await holder.leave();
    const { app, close } = await starting;
    expect(app.get(Seeder).seeded).toBe('once');
    await close();
  });
});

test("all work in the test helpers, behind Nest's own modules, and follow their clock", async () => {
  @Controller()
  class Home {
    @Get()
    get() {}
  }
  const module = await Test.createTestingModule({
    imports: [
      PgQueueTestingModule.forRoot(),
      CacheModule.registerAsync({
        inject: [SharedValues],
        useFactory: (values) => ({ stores: [new Keyv(new PgKeyvStore(values))] }),
      }),
      ThrottlerModule.forRootAsync({
        inject: [SharedValues],
        useFactory: (values) => ({
          throttlers: [{ limit: 1, ttl: HOUR }],
          storage: new PgThrottlerStorage(values),
        }),
      }),
    ],
    controllers: [Home],
    providers: [
      { provide: APP_GUARD, useClass: ThrottlerGuard },
      handler('locking', (job) => job.completeWith(() => locks.run('k', () => 'joined'))),
    ],
  }).compile();
  const app = module.createNestApplication({ logger: false });
  await app.listen(0, '127.0.0.1');
  const [cache, tester, locks] = [app.get(CACHE_MANAGER), app.get(QueueTester), app.get(Locks)];
  const look = async () => [await cache.get('k'), (await fetch(await app.getUrl())).status];
  try {
    await cache.set('k', 'cached', HOUR);
    expect([await look(), await look()]).toEqual([
      ['cached', 200],
      ['cached', 429],
    ]);
    await tester.advance('1h');
    expect(await look()).toEqual([undefined, 200]);
    const [first, second] = await Promise.all(times(2, () => locks.run('k', ({ token }) => token)));
    await tester.reset();
    expect([second > first, await locks.run('k', () => 'again')]).toEqual([true, 'again']);
    await app.get(QueueService).enqueue('locking', null);
    expect(await tester.runJobs()).toMatchObject([{ result: 'joined' }]);
  } finally {
    await app.close();
  }
});
