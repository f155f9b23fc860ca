import { PermanentError } from 'nestjs-pg-queue';
import { brokenInvariants, session, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { begin, startFleet } from './flow-control-harness.js';

const { db, workers, client, admin, runs, states, drained } = await startFleet({
  held: {},
  freed: {},
  cancelled: {},
  late: {},
  changed: {},
  ending: {},
  wide: { concurrency: 200 },
});
const { queue } = client;
const ordered = (name, ...payloads) =>
  queue.enqueueMany(
    name,
    payloads.map((payload) => ({ payload, orderingKey: 'k' })),
  );

describe('orderingKey', () => {
  test('holds the key through retries and snoozes, whatever the priority behind', async () => {
    await ordered('held', 'a');
    await queue.enqueue('held', 'b', { orderingKey: 'k', priority: -5 });
    (await runs.held.nth(1)).end(() => Promise.reject(new Error('again')));
    (await runs.held.nth(2)).end((job) => job.snooze(30));
    await runs.held.nth(3);
    await queue.enqueue('held', 'other group', { orderingKey: 'k', group: 'g' });
    await runs.held.nth(4);
    expect(await states('held')).toEqual(['running', 'blocked', 'running']);
    runs.held.open();
    await drained('held');
    expect(runs.held.payloads).toEqual(['a', 'a', 'a', 'other group', 'b']);
  });

  test.each(['commit', 'rollback'] as const)(
    'only its key waits for a next job that is being changed, until the %s',
    async (how) => {
      const before = runs.changed.started.length;
      const [head, next] = await ordered('changed', 'a', 'b');
      const first = await runs.changed.nth(before + 1);
      const { manager, end } = await begin(client);
      await admin.update(next.id, { payload: 'changed' }, { manager });
      first.end();
      await queue.result(head.id);
      const other = await queue.enqueue('changed', 'other', { orderingKey: 'other' });
      (await runs.changed.nth(before + 2)).end();
      await queue.result(other.id);
      await end(how);
      const last = await runs.changed.nth(before + 3);
      last.end();
      expect(last.job.payload).toBe(how === 'commit' ? 'changed' : 'b');
      await drained('changed');
    },
  );

  test('a dead job frees the key, and joins the back when it is retried', async () => {
    const [a] = await ordered('freed', 'a', 'b', 'c');
    (await runs.freed.nth(1)).end(() => Promise.reject(new PermanentError('no')));
    await runs.freed.nth(2);
    await admin.retry(a.id);
    await ordered('freed', 'd');
    runs.freed.open();
    await drained('freed');
    expect(runs.freed.payloads).toEqual(['a', 'b', 'c', 'a', 'd']);
  });

  test('a cancelled job frees the key only when its handler has ended', async () => {
    const [a, b] = await ordered('cancelled', 'a', 'b', 'c');
    const run = await runs.cancelled.nth(1);
    await admin.cancel(b.id);
    await admin.cancel(a.id);
    await until(() => run.job.signal.aborted);
    expect(await states('cancelled')).toEqual(['cancelled', 'cancelled', 'blocked']);
    runs.cancelled.open();
    await drained('cancelled');
    expect(runs.cancelled.payloads).toEqual(['a', 'c']);
  });

  test('an open transaction holds nobody up, and its job waits for the one that runs', async () => {
    const open = await begin(client);
    await queue.enqueue('late', 'slow', { orderingKey: 'k', manager: open.manager });
    await ordered('late', 'quick');
    await runs.late.nth(1);
    await open.end('commit');
    await queue.enqueue('late', 'no key');
    await runs.late.nth(2);
    expect(await states('late')).toEqual(['blocked', 'running', 'running']);
    runs.late.open();
    await drained('late');
  });

  test.each(['commit', 'rollback'])(
    'each key keeps one head when two ends overlap with enqueues, and one ends in a %s',
    async (how) => {
      const before = runs.ending.started.length;
      const add = (payload, manager?) =>
        queue.enqueue('ending', payload, { orderingKey: payload[0], manager });
      const late = await begin(client);
      await add('a-late', late.manager);
      const heads = [await add('a-first'), await add('b-first')];
      await add('a-next');
      await runs.ending.nth(before + 2);

      // These stand for two batches of outcomes that have not committed. The second finds no next job.
      const ends = [];
      for (const { id } of heads) {
        const sql = `begin; select pgqueue.end_jobs(array[id], 'completed', process_id, array[ticket])
          from pgqueue.job where id = ${id}`;
        ends.push(await session(db.directUrl, sql));
      }
      await late.end('commit');
      await add('b-next');
      const claimWaitsOrIsDone = `select from pg_locks l join pg_database d on d.oid = l.database
        where datname = current_database() and locktype = 'advisory' and not granted
        union all select where not exists (select from pgqueue.order_hint where queue = 'ending')`;
      await until(async () => (await db.query(claimWaitsOrIsDone)).length > 0, { interval: 5 });
      await ends[0].client.query(how);
      await ends[1].client.query('commit');
      await Promise.all(ends.map(({ end }) => end()));

      const count = how === 'commit' ? 4 : 3;
      await runs.ending.nth(before + count);
      const ofHeads = `select ordering_key as key from pgqueue.job where queue = 'ending' and gate is null order by 1`;
      expect(await db.query(ofHeads)).toEqual([{ key: 'a' }, { key: 'b' }]);
      expect(await brokenInvariants(db)).toEqual([]);
      for (let number = 1; number <= 5; number++) (await runs.ending.nth(before + number)).end();
      await drained('ending');
    },
  );

  test('one bulk call with thousands of keys runs each key in order', async () => {
    runs.wide.open();
    await queue.enqueueMany(
      'wide',
      times(9000, (i) => ({ payload: i, orderingKey: `k${i % 4500}` })),
    );
    await runs.wide.nth(9000);
    const places = new Map(runs.wide.payloads.map((payload, place) => [payload, place]));
    expect(times(4500, (i) => i).filter((i) => !(places.get(i) < places.get(i + 4500)))).toEqual(
      [],
    );
  });

  test('keeps order and never overlaps while producers race with failing workers', async () => {
    const inside = new Set();
    const done = times(8, () => []);
    let overlaps = 0;
    const work = async ({ payload: [key, n], attempt }) => {
      if (inside.has(key)) overlaps++;
      inside.add(key);
      await new Promise(setImmediate);
      inside.delete(key);
      if (n % 7 === 0 && attempt === 1) throw new Error('once');
      done[key].push(n);
    };
    const providers = [handler('race', work, { backoff: { type: 'fixed', delay: 3 } })];
    await Promise.all(times(2, () => startApp(db, { providers, pollInterval: '10m' })));

    await Promise.all(
      times(8, async (key) => {
        for (let n = 0; n < 30; n++) {
          const app = workers[n % 2];
          const call = (manager?) =>
            app.queue.enqueue('race', [key, n], { orderingKey: `k${key}`, manager });
          await (n % 3 ? call() : app.dataSource.transaction(call));
        }
      }),
    );
    await drained('race');
    expect(done).toEqual(times(8, () => times(30, (n) => n)));
    expect(overlaps).toBe(0);
  });
});
