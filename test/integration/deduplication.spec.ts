import { PermanentError } from 'nestjs-pg-queue';
import { times, until } from '../support/index.js';
import { begin, startFleet } from './flow-control-harness.js';

const { db, workers, client, admin, runs, drained } = await startFleet({
  unique: {},
  replaced: {},
  debounced: {},
  settled: {},
  busy: {},
});
const apps = [client, ...workers];
const { queue } = client;

const KINDS = {
  unique: (key) => ({ unique: key }),
  debounce: (key) => ({ debounce: { key, wait: '1h' } }),
  throttle: (key) => ({ throttle: { key, window: '1h' } }),
};
const payloadsOf = async (name) =>
  (await db.query('select payload from pgqueue.jobs where queue = $1 order by id', [name])).map(
    (row) => row.payload,
  );
const lockWaits = async () =>
  (
    await db.query(
      `select from pg_stat_activity where datname = current_database()
       and wait_event_type = 'Lock' and query like any ('{%enqueue_one%,%enqueue_many%}')`,
    )
  ).length;

describe.each(Object.entries(KINDS))('%s', (kind, keyed) => {
  const kept = (first, last) => (kind === 'debounce' ? last : first);

  test('makes one job of racing calls from several apps, in and out of transactions', async () => {
    const name = `${kind}-race`;
    const results = await Promise.all(
      times(180, (i) => {
        const app = apps[i % 3];
        const options = keyed(`k${i % 4}`);
        return i % 5 === 0
          ? app.dataSource.transaction((manager) =>
              app.queue.enqueue(name, i, { ...options, manager }),
            )
          : app.queue.enqueue(name, i, options);
      }),
    );
    expect(results.filter((result) => !result.duplicate)).toHaveLength(4);
    results.forEach((result, i) => expect(result.id).toBe(results[i % 4].id));
    expect(await payloadsOf(name)).toHaveLength(4);
  });

  test('settles repeats within one bulk call as if they came one by one', async () => {
    const name = `${kind}-bulk`;
    const known = await queue.enqueue(name, 'known', keyed('a'));
    const keys = ['b', 'a', undefined, 'b', 'a', 'b'];
    const results = await queue.enqueueMany(
      name,
      keys.map((key, i) => ({ payload: i, ...(key && keyed(key)) })),
    );
    const [b, , plain] = results.map((result) => result.id);
    expect(results.map((result) => result.id)).toEqual([b, known.id, plain, b, known.id, b]);
    expect(results.map((result) => +result.duplicate)).toEqual([0, 1, 0, 1, 1, 1]);
    expect(await payloadsOf(name)).toEqual([kept('known', 4), kept(0, 5), 2]);
  });

  test('keeps the same key apart by queue, group and kind', async () => {
    const name = `${kind}-scope`;
    const others = Object.values(KINDS).filter((other) => other !== keyed);
    const results = await Promise.all([
      queue.enqueue(name, 0, keyed('k')),
      queue.enqueue(`${name}-2`, 0, keyed('k')),
      queue.enqueue(name, 0, { ...keyed('k'), group: 'g' }),
      ...others.map((other) => queue.enqueue(name, 0, other('k'))),
    ]);
    expect(results.filter((result) => result.duplicate)).toEqual([]);
  });

  test.each(['commit', 'rollback'])('waits for a held key, and follows its %s', async (how) => {
    const name = `${kind}-${how}`;
    const open = await begin(workers[0]);
    const first = await workers[0].queue.enqueue(name, 'first', {
      ...keyed('k'),
      manager: open.manager,
    });
    const waiting = [1, 2].map((payload) => queue.enqueue(name, payload, keyed('k')));
    // This shares their batch, and does not wait.
    await queue.enqueue(`${name}-other`, 0, keyed('k'));
    await open.end(how);

    const [second, third] = await Promise.all(waiting);
    expect(second.duplicate).toBe(how === 'commit');
    expect(second.id === first.id).toBe(how === 'commit');
    expect(third).toEqual({ id: second.id, duplicate: true });
    expect(await payloadsOf(name)).toEqual([kept(how === 'commit' ? 'first' : 1, 2)]);
  });

  test('lets others through while more keys are held than the pool has connections', async () => {
    const name = `${kind}-held`;
    const open = await begin(client);
    const jobs = times(40, (i) => ({ payload: i, ...keyed(`held${i}`) }));
    await queue.enqueueMany(name, jobs, { manager: open.manager });

    const calls = times(80, (i) =>
      queue.enqueue(name, i, keyed(i % 2 ? `free${i}` : `held${i / 2}`)),
    );
    const free = await Promise.all(calls.filter((_, i) => i % 2));
    expect(free.filter((result) => result.duplicate)).toEqual([]);
    await open.end('commit');
    expect((await Promise.all(calls)).filter((result) => result.duplicate)).toHaveLength(40);
  });

  test.each(['new', 'known'])('bulk calls take %s keys in one order', async (age) => {
    const name = `${kind}-${age}`;
    const jobs = (...keys) => keys.map((key) => ({ payload: key, ...keyed(key) }));
    if (age === 'known') await queue.enqueueMany(name, jobs('a', 'b', 'c'));
    const blocker = await begin(client);
    await queue.enqueueMany(name, jobs('b'), { manager: blocker.manager });

    // In the order given, each would hold one end and then wait for the other.
    const calls = [jobs('a', 'b', 'c'), jobs('c', 'b', 'a')].map((list) =>
      client.dataSource.transaction((manager) => queue.enqueueMany(name, list, { manager })),
    );
    if (age === 'new' || kind === 'debounce') await until(async () => (await lockWaits()) === 2);
    await blocker.end('commit');
    const [forward, backward] = await Promise.all(calls);
    expect(backward.map(({ id }) => id).reverse()).toEqual(forward.map(({ id }) => id));
  });
});

test('a unique key is held while its job runs or retries, and is free once it ends', async () => {
  const enqueue = (payload) => queue.enqueue('unique', payload, { unique: 'k' });
  const { id } = await enqueue('a');
  const first = await runs.unique.nth(1);
  expect(await enqueue('dropped')).toEqual({ id, duplicate: true });
  first.end(() => Promise.reject(new Error('again')));
  const retry = await runs.unique.nth(2);
  expect(await enqueue('dropped')).toEqual({ id, duplicate: true });
  retry.end(() => Promise.reject(new PermanentError('never')));
  await drained('unique');

  await enqueue('b');
  (await runs.unique.nth(3)).end();
  await drained('unique');
  expect((await enqueue('c')).duplicate).toBe(false);
  (await runs.unique.nth(4)).end();
  expect(runs.unique.payloads).toEqual(['a', 'a', 'b', 'c']);
});

test('a running job that was cancelled can be replaced at once', async () => {
  const { id } = await queue.enqueue('replaced', 'old', { unique: 'k' });
  await runs.replaced.nth(1);
  await admin.cancel(id);
  expect((await queue.enqueue('replaced', 'new', { unique: 'k' })).duplicate).toBe(false);
  expect((await runs.replaced.nth(2)).job.payload).toBe('new');
  runs.replaced.open();
});

test("a duplicate in an open transaction does not hold up its job's completion", async () => {
  const { id } = await queue.enqueue('settled', 0, { unique: 'k' });
  const run = await runs.settled.nth(1);
  const open = await begin(client);
  await queue.enqueue('settled', 1, { unique: 'k', manager: open.manager });
  run.end(() => 'done');
  expect(await queue.result(id)).toBe('done');
  await open.end('commit');
});

test('a debounce moves the start, and a call during the run makes a new job', async () => {
  const call = (payload, wait) =>
    queue.enqueue('debounced', payload, { debounce: { key: 'k', wait }, group: 'g' });
  const dueIn = async (id) =>
    (
      await db.query(
        'select extract(epoch from run_at - now())::int s from pgqueue.jobs where id = $1',
        [id],
      )
    )[0].s;
  const { id } = await call(1, '1h');
  await call(2, '2h');
  expect(await dueIn(id)).toBeGreaterThan(7000);
  await call(3, 20);

  const run = await runs.debounced.nth(1);
  expect(run.job).toMatchObject({ id, payload: 3 });
  expect((await call(4, 0)).duplicate).toBe(false);
  run.end();
  expect((await runs.debounced.nth(2)).job.payload).toBe(4);
  runs.debounced.open();
});

test('the last debounced call is followed by a run, however calls and claims interleave', async () => {
  runs.busy.open();
  await Promise.all(
    times(6, async (key) => {
      const app = apps[key % 3];
      const options = { debounce: { key: `k${key}`, wait: key % 3 } };
      for (let n = 1; n <= 40; n++) {
        const call = (manager?) =>
          app.queue.enqueue('busy', `${key}:${n}`, { ...options, manager });
        await (key < 3 ? call() : app.dataSource.transaction(call));
      }
    }),
  );
  await drained('busy');
  expect(runs.busy.payloads).toEqual(expect.arrayContaining(times(6, (key) => `${key}:40`)));
  expect(new Set(runs.busy.payloads).size).toBe(runs.busy.payloads.length);
});

test('a throttle accepts one job a window, also after that job has gone', async () => {
  const call = (key, window) => queue.enqueue('throttled', 0, { throttle: { key, window } });
  const { id } = await call('long', '1h');
  await admin.delete(id);
  expect(await call('long', '1h')).toEqual({ id, duplicate: true });

  const first = await call('short', 150);
  const next = await until(async () => {
    const result = await call('short', 150);
    return !result.duplicate && result;
  });
  const [{ apart }] = await db.query(
    `select max(created_at) - min(created_at) >= '150 ms' as apart from pgqueue.jobs where id = any ($1)`,
    [[first.id, next.id]],
  );
  expect(apart).toBe(true);
});

test('a job that Postgres refuses fails alone in a shared batch', async () => {
  await db.query(`alter table pgqueue.job add constraint picky check (payload::text <> '"bad"')`);
  const results = await Promise.allSettled(
    times(40, (i) => queue.enqueue('picky', i % 13 ? i : 'bad', i % 2 ? { unique: `k${i}` } : {})),
  );
  expect(results.flatMap((r, i) => (r.status === 'rejected' ? [i] : []))).toEqual([0, 13, 26, 39]);
  expect(await payloadsOf('picky')).toHaveLength(36);
});

test.each([
  [{ unique: 'k', debounce: { key: 'k', wait: 1 } }, /unique and debounce/],
  [{ unique: 'k', throttle: { key: 'k', window: 1 } }, /unique and throttle/],
  [{ debounce: { key: 'k', wait: 1 }, orderingKey: 'k' }, /debounce and orderingKey/],
  [{ debounce: { key: 'k', wait: 1 }, delay: 1 }, /debounce and delay/],
  [{ debounce: { key: 'k' } }, /wait/],
  [{ throttle: { key: 'k', window: 0 } }, /throttle\.window/],
  [{ unique: '' }, /unique/],
])('refuses %j by name', async (options, message) => {
  await expect(queue.enqueue('refused', 0, options)).rejects.toThrow(message);
});
