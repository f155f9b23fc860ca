import { JobLoader, QueueEngine } from '@pg-queue/queue';
import { QueueAdmin } from 'nestjs-pg-queue';
import { HeldRuns } from '../integration/held-runs.js';
import { countCalls, jobsHarness } from '../integration/jobs-harness.js';
import { psql, session, startProxy, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

// No worker here polls, so a job that runs was woken for.
const { db, start, jobs, job, reaches } = await jobsHarness();
const WORKERS = 7;
const LEASE = '5s';

/** Waits until the last worker counts this many ahead of it, and the others have ranks as new. */
async function ranked(workers, queue: string, rank: number) {
  const leases = workers.map(({ app }) => app.get(QueueEngine).lease);
  await until(
    () => {
      for (const lease of leases) lease.loop.trigger();
      const first = rank - leases.length + 1;
      return leases.every(
        (lease, n) => (lease.ranks.get(queue) ?? 0) === Math.max(0, first + n) && lease.peers > 0,
      );
    },
    { interval: 50 },
  );
}

async function startCrowd(queue: string, handle, options = {}, count = WORKERS) {
  const workers = [];
  for (let n = 0; n < count; n++) {
    const providers = [handler(queue, (job) => handle(job, n), options)];
    workers.push(await start({ providers, shutdownTimeout: 0 }));
  }
  return workers;
}

test('a job wakes the first worker and three standbys, however many are idle', async () => {
  const producer = await start();
  const workers = await startCrowd('idle', () => 'done');
  await ranked(workers, 'idle', WORKERS - 1);
  const claims = countCalls('claim_jobs_for');
  const tickets = () =>
    workers.map(({ app }) => app.get(QueueEngine).lease.term.knownClaims().lastTicket);
  const before = tickets();
  // A delayed job is late for nobody, so a slow machine causes no call for help.
  await producer.queue.enqueue('idle', null, { delay: '1h' });
  await until(() => claims() >= 4);
  expect(tickets().map((ticket, n) => ticket - before[n])).toEqual([1, 1, 1, 1, 0, 0, 0]);
});

test.each(['at once', 'one by one'])('jobs that come %s fill every worker', async (how) => {
  const queue = how.replaceAll(' ', '-');
  const producer = await start();
  const runs = new HeldRuns();
  await ranked(await startCrowd(queue, runs.handle, { concurrency: 2 }), queue, WORKERS - 1);
  const all = times(2 * WORKERS, (payload) => ({ payload }));
  if (how === 'at once') await producer.queue.enqueueMany(queue, all);
  else {
    for (const { payload } of all) {
      await producer.queue.enqueue(queue, payload);
      await runs.nth(payload + 1);
    }
  }
  await runs.nth(all.length);
  expect(runs.running.size).toBe(all.length);
  runs.open();
});

test('full workers drop out of the ranking', async () => {
  const producer = await start();
  const runs = new HeldRuns();
  const workers = await startCrowd('full', runs.handle, { concurrency: 1 }, 3);
  await producer.queue.enqueueMany('full', [{ payload: 1 }, { payload: 2 }, { payload: 3 }]);
  await runs.nth(3);
  const [late] = await startCrowd('full', () => 'free', {}, 1);
  for (const { app } of workers) app.get(QueueEngine).lease.loop.trigger();
  await ranked([late], 'full', 0);
  expect(await producer.run('full')).toBe('free');
  runs.open();
});

test('workers that stop hand over to the rest', async () => {
  const producer = await start();
  const workers = await startCrowd('stopping', (_, n) => n);
  await ranked(workers, 'stopping', WORKERS - 1);
  await Promise.all(workers.slice(0, 5).map(({ app }) => app.get(QueueEngine).drain()));
  expect(await producer.run('stopping')).toBeGreaterThanOrEqual(5);
});

test.each([1, 4])('a job runs although the first %i workers have fallen silent', async (count) => {
  const queue = `silent-${count}`;
  const proxy = await startProxy(db.directUrl);
  const behindProxy = { ...db, url: proxy.url, directUrl: proxy.url };
  const silent = [];
  for (let n = 0; n < count; n++) {
    const providers = [handler(queue, () => 'silent')];
    silent.push(await startApp(behindProxy, { providers, pollInterval: '1h', lease: LEASE }));
  }
  const producer = await start();
  const workers = await startCrowd(queue, () => 'awake', {}, 2);
  await ranked([...silent, ...workers], queue, count + 1);

  proxy.silence();
  expect(await producer.run(queue)).toBe('awake');
  proxy.resume();
  await Promise.all(silent.map((app) => app.close()));
});

test('jobs in a trickle are all recorded, also by a worker that stops at once', async () => {
  const producer = await start();
  let calls = 0;
  const providers = [handler('trickle', () => void calls++, { concurrency: 1 })];
  const worker = await start({ providers });
  for (let n = 0; n < 30; n++) {
    await producer.queue.enqueue('trickle', n);
    await until(() => calls > n, { interval: 1 });
  }
  await worker.close();
  expect((await jobs('trickle')).map(({ state }) => state)).toEqual(times(30, () => 'completed'));
});

describe('a hand-over', () => {
  /** A producer, and a worker that has had enough single jobs to offer its slots. */
  async function startOffering(queue: string, options = {}) {
    const starts = [];
    const handle = ({ id, payload, attempt }) => void starts.push({ id, payload, attempt });
    const producer = await start();
    const worker = await start({ providers: [handler(queue, handle, options)] });
    const engine = worker.app.get(QueueEngine);
    const heard: string[] = [];
    engine.connection.secret$.subscribe((text) => heard.push(text));
    const offered = () =>
      until(async () => {
        await reaches((await producer.queue.enqueue(queue, 'warm')).id, 'completed');
        return (await db.query('select from pgqueue.offer where queue = $1', [queue]))[0];
      });
    /** An offer may be withdrawn at any moment, so this tries until one is taken. */
    const handOver = (from, payload, how = {}) =>
      until(async () => {
        const before = heard.length;
        const { id } = await from.queue.enqueue(queue, payload, how);
        await reaches(id, 'completed');
        return heard.length > before && id;
      });
    await offered();
    return { producer, worker, engine, starts, heard, offered, handOver };
  }

  test('carries a job that fits, from this process or another, unless it has one attempt or a deadline', async () => {
    const { producer, worker, starts, heard, offered, handOver } = await startOffering('handed');
    for (const from of [producer, worker]) {
      for (const payload of [null, { text: 'é"\\\0😀' }, 'x'.repeat(6000)]) {
        for (const how of [{}, { priority: 3, meta: { a: 'b' }, tags: ['t'] }]) {
          const id = await handOver(from, payload, how);
          expect(starts.filter((one) => one.id === id)).toEqual([{ id, payload, attempt: 1 }]);
        }
      }
    }
    for (const [payload, how] of [
      ['large'.repeat(2000)],
      ['large'.repeat(1390), { kind: '\x02'.repeat(200) }],
      ['last', { maxAttempts: 1 }],
      ['expiring', { deadline: '1h' }],
    ]) {
      await offered();
      await reaches((await producer.queue.enqueue('handed', payload, how)).id, 'completed');
    }
    expect(heard.join()).not.toMatch(/large|last|expiring/);
  });

  test("takes no job of a load, whose transaction is the caller's", async () => {
    const { engine, heard, offered } = await startOffering('loaded');
    await offered();
    let id;
    const loader = new JobLoader(engine.database, 100, (jobs) => ([{ id }] = jobs));
    loader.add('loaded', 'from a file', undefined);
    await loader.finish();
    await reaches(id, 'completed');
    expect(heard.join()).not.toContain('from a file');
  });

  test('never passes a pause, or a job that waits', async () => {
    const { producer, engine, starts, heard, offered } = await startOffering('passing');
    const admin = producer.app.get(QueueAdmin);
    await admin.pause('passing');
    const { id } = await producer.queue.enqueue('passing', 'paused');
    expect((await job(id)).state).toBe('ready');
    await admin.resume('passing');
    await reaches(id, 'completed');

    for (const priority of [0, -1]) {
      await offered();
      // This wakes nobody.
      const sql = `select pgqueue.enqueue_many('passing', '["first"]', $1, null)`;
      await db.query(sql, [JSON.stringify([{ priority }])]);
      const second = await producer.queue.enqueue('passing', 'second');
      engine.workers.poller.trigger();
      await reaches(second.id, 'completed');
      expect(starts.slice(-2).map(({ payload }) => payload)).toEqual(['first', 'second']);
    }
    expect(heard.join()).not.toContain('second');
  });

  test.each(['goes on', 'stops'])(
    'that is never heard costs no attempt if the worker %s',
    async (then) => {
      const queue = `unheard-${then[0]}`;
      const { producer, worker, engine, starts } = await startOffering(queue);
      const lost = [];
      const { secret$ } = engine.connection;
      const hear = secret$.next.bind(secret$);
      secret$.next = (text) => void lost.push(text);
      const id = await until(async () => {
        const { id } = await producer.queue.enqueue(queue, 'lost');
        await until(async () => lost[0] || (await job(id)).state === 'completed');
        return lost[0] && id;
      });
      if (then === 'stops') {
        await worker.close();
        await start({ providers: [handler(queue, () => undefined)] });
      }
      expect(await reaches(id, 'completed')).toMatchObject({ attempt: 1, errors: [] });
      hear(lost[0]);
      await worker.close();
      expect(starts.filter((one) => one.id === id).length).toBeLessThanOrEqual(1);
    },
  );

  test('goes to no process whose listener has gone, and takes no notification without the secret', async () => {
    const { producer, engine, starts, heard, handOver } = await startOffering('guarded');
    const forged = `${'A'.repeat(16)}[1,[1,1,0,0,"forged"]]`;
    await db.query('select pg_notify($1, $2)', [engine.connection.secretChannel, forged]);
    await handOver(producer, 'real');
    expect(heard).toContain(forged);
    expect(starts.map(({ payload }) => payload)).not.toContain('forged');

    const enqueueForOffer = () =>
      psql(
        db.directUrl,
        `begin;
         insert into pgqueue.offer values (1, now(), 0, 7, 2, 1, 'gone', '', 'channel', 'token');
         select pgqueue.enqueue_one('gone', '1', null, 'me') like '%handOver%';
         rollback`,
      );
    expect(String(await enqueueForOffer())).toBe('f');
    const lock = `select pg_advisory_lock(hashtext('pgqueue:session'), 7)`;
    const listener = await session(db.directUrl, lock);
    expect(String(await enqueueForOffer())).toBe('t');
    await listener.end();
  });
});
