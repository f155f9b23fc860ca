import { once } from 'node:events';
import { PermanentError } from 'nestjs-pg-queue';
import { QueueEngine } from '../../packages/queue/src/index.js';
import { blockEventLoop, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { startFleet } from './flow-control-harness.js';

const { db, client, admin, runs, states, drained } = await startFleet({
  cancelled: {},
  stubborn: { globalConcurrency: 1, abortGrace: 50 },
  snoozed: { maxAttempts: 1 },
  asleep: { globalConcurrency: 1 },
});
const { queue } = client;
const numbered = (name, count, options = {}) =>
  queue.enqueueMany(
    name,
    times(count, (payload) => ({ payload, ...options })),
  );
const work = (name, handle, options, more = {}) =>
  startApp(db, { providers: [handler(name, handle, options)], pollInterval: '10m', ...more });

describe('cancel from another app', () => {
  test.each([
    ['returns', () => 'too late'],
    ['throws', () => Promise.reject(new Error('stopped'))],
    ['snoozes', (job) => job.snooze(0)],
    ['calls completeWith', (job) => job.completeWith(() => 'too late')],
  ])('aborts the signal, and stands if the handler then %s', async (_, ending) => {
    const number = runs.cancelled.started.length + 1;
    const { id } = await queue.enqueue('cancelled', 0);
    const run = await runs.cancelled.nth(number);
    await Promise.all([once(run.job.signal, 'abort'), admin.cancel(id)]);
    expect(run.job.signal.reason.code).toBe('JOB_CANCELLED');
    run.end(ending);

    await until(
      async () => (await db.query('select from pgqueue.job where id = $1', [id])).length === 0,
    );
    await expect(queue.result(id)).rejects.toMatchObject({ code: 'JOB_CANCELLED' });
    expect(runs.cancelled.started).toHaveLength(number);
  });

  test('frees the slot of a handler that ignores its signal, after the grace period', async () => {
    const [first] = await numbered('stubborn', 2);
    await runs.stubborn.nth(1);
    await admin.cancel(first.id);
    await runs.stubborn.nth(2);
    runs.stubborn.open();
  });

  test('reaches a worker that gets no notifications', async () => {
    let signal;
    const wait = (job) => once((signal = job.signal), 'abort');
    await work('deaf', wait, {}, { listener: false, lease: '2s' });
    const { id } = await queue.enqueue('deaf', 0);
    await until(() => signal);
    await admin.cancel(id);
    await until(() => signal.aborted);
    expect(signal.reason.code).toBe('JOB_CANCELLED');
  });
});

describe('snooze', () => {
  test('runs the job again later without using an attempt', async () => {
    const { id } = await queue.enqueue('snoozed', 0, { group: 'g' });
    const first = await runs.snoozed.nth(1);
    const before = performance.now();
    first.end((job) => job.snooze(200));
    const second = await runs.snoozed.nth(2);
    expect(performance.now() - before).toBeGreaterThanOrEqual(200);
    expect(second.job.attempt).toBe(1);
    second.end(() => 'done');
    expect(await queue.result(id)).toBe('done');
    expect(await admin.getJob(id)).toMatchObject({ attempt: 1, errors: [] });
  });

  test('frees the slot, and keeps the unique key', async () => {
    const { id } = await queue.enqueue('asleep', 0, { unique: 'k' });
    await queue.enqueue('asleep', 1);
    (await runs.asleep.nth(1)).end((job) => job.snooze('1h'));
    await runs.asleep.nth(2);
    expect(await states('asleep')).toEqual(['scheduled', 'running']);
    expect(await queue.enqueue('asleep', 2, { unique: 'k' })).toEqual({ id, duplicate: true });
    runs.asleep.open();
  });
});

describe('batch', () => {
  const payloads = (jobs) => jobs.map((job) => job.payload);

  test('fills batches up to their size, and gives each job its own result', async () => {
    const added = await numbered('sized', 12);
    const sizes = [];
    const double = (jobs) => sizes.push(jobs.length) && jobs.map((job) => 2 * job.payload);
    await work('sized', double, { batch: { size: 5 } });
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
    await until(
      async () => (await states('mixed')).join() === 'completed,dead,scheduled,completed',
    );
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
});
