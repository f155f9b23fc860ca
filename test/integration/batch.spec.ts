import { once } from 'node:events';
import { PermanentError } from 'nestjs-pg-queue';
import { QueueEngine } from '@pg-queue/queue';
import { blockEventLoop, times, until } from '../support/index.js';
import { startFleet } from './flow-control-harness.js';

const { client, admin, work, numbered, states, drained } = await startFleet({});
const { queue } = client;
const payloads = (jobs) => jobs.map((job) => job.payload);

test('fills batches up to their size, and gives each job its own result', async () => {
  const added = await numbered('sized', 12);
  const sizes = [];
  const double = (jobs) => sizes.push(jobs.length) && jobs.map((job) => 2 * job.payload);
  await work('sized', double, { batch: { size: 5 } });
  await drained('sized');
  const results = await Promise.all(added.map(({ id }) => queue.result(id)));
  expect(results).toEqual(times(12, (i) => 2 * i));
  expect(sizes).toEqual([5, 5, 2]);
});

test('waits for more jobs, leaves out one that is cancelled, and starts when full', async () => {
  const batches = [];
  await work('waiting', (jobs) => void batches.push(payloads(jobs)), {
    batch: { size: 3, wait: '1h' },
  });
  const [, second] = await numbered('waiting', 2);
  await until(async () => (await states('waiting')).join() === 'running,running');
  await admin.cancel(second.id);
  // Its wake-up follows the cancellation on the worker's listener connection.
  await queue.enqueueMany('waiting', [{ payload: 'x' }, { payload: 'y' }]);
  await drained('waiting');
  expect(batches).toEqual([[0, 'x', 'y']]);
});

test('starts a batch that is not full when its wait is over', async () => {
  await work('short', payloads, { batch: { size: 100, wait: 150 } });
  const before = performance.now();
  expect(await queue.result((await queue.enqueue('short', 'x')).id)).toBe('x');
  expect(performance.now() - before).toBeGreaterThanOrEqual(150);
});

test('does not begin its wait again when the event loop was blocked at the end of it', async () => {
  const wait = 1000;
  const { app } = await work('blocked', payloads, { batch: { size: 100, wait } });
  const { lease, workers } = app.get(QueueEngine);
  const outcomes = [];
  workers.outcomes$.subscribe((batch) => outcomes.push(...batch.map(({ kind }) => kind)));
  await queue.enqueue('blocked', 'x');
  const isHeld = () => [...lease.term.openClaims].some(({ attempts }) => attempts.length > 0);
  await until(() => isHeld() || outcomes.length > 0);
  blockEventLoop(wait + 200);
  await until(() => outcomes.length > 0);
  expect(outcomes).toEqual(['completed']);
});

test('fails, kills and snoozes single jobs, and retries all that a throw reaches', async () => {
  const added = await numbered('mixed', 4);
  const batches = [];
  const handle = (jobs) => {
    batches.push(payloads(jobs));
    if (batches.length === 1) throw new Error('everything');
    for (const job of jobs) {
      if (job.payload === 0 && job.attempt === 2) job.fail(new Error('only this'));
      if (job.payload === 1) job.fail(new PermanentError('never'));
      if (job.payload === 2) job.snooze('1h');
    }
  };
  await work('mixed', handle, { batch: { size: 4 }, backoff: { type: 'fixed', delay: 0 } });
  await until(async () => (await states('mixed')).join() === 'completed,dead,scheduled,completed');
  const jobs = await Promise.all(added.map(({ id }) => admin.getJob(id)));
  expect(jobs.map((job) => job.errors.map((error) => error.message))).toEqual([
    ['everything', 'only this'],
    ['everything', 'never'],
    ['everything'],
    ['everything'],
  ]);
});

test('goes on when one of its jobs is cancelled', async () => {
  const [first] = await numbered('partly', 2);
  let aborted;
  const handle = async (jobs) => {
    await Promise.all([once(jobs[0].signal, 'abort'), admin.cancel(first.id)]);
    aborted = jobs.map((job) => job.signal.aborted);
  };
  await work('partly', handle, { batch: { size: 2 } });
  await until(async () => (await states('partly')).join() === 'cancelled,completed');
  expect(aborted).toEqual([true, false]);
});

test('holds one job of an ordering key, and no more jobs than the limits allow', async () => {
  await queue.enqueueMany(
    'limited',
    times(24, (i) => ({ payload: i, orderingKey: `k${i % 6}` })),
  );
  const batches = [];
  await work('limited', (jobs) => void batches.push(jobs.map((job) => job.orderingKey)), {
    batch: { size: 10 },
    globalConcurrency: 4,
  });
  await drained('limited');
  expect(Math.max(...batches.map((keys) => keys.length))).toBe(4);
  expect(batches.filter((keys) => new Set(keys).size < keys.length)).toEqual([]);
});
