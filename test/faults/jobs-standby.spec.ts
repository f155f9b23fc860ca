import { QueueEngine } from '@pg-queue/queue';
import { HeldRuns } from '../integration/held-runs.js';
import { countCalls, jobsHarness } from '../integration/jobs-harness.js';
import { startProxy, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

// No worker here polls, so a job that runs was woken for.
const { db, start, jobs } = await jobsHarness();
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
