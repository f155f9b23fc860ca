import { QueueEngine } from '@pg-queue/queue';
import { blockEventLoop, gate, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness } from './jobs-harness.js';

const { db, start, jobs, job, reaches } = await jobsHarness();

test('lower priorities run first, and equal ones in the order of enqueueing', async () => {
  const priorities = [5, undefined, -32768, 5, 32767, 0, -1];
  const { queue } = await start();
  await queue.enqueueMany(
    'priority',
    priorities.map((priority, n) => ({ payload: n, priority })),
  );
  const order = [];
  await start({
    providers: [handler('priority', (one) => order.push(one.payload), { concurrency: 1 })],
  });
  await until(() => order.length === priorities.length);
  expect(order).toEqual([2, 6, 1, 5, 0, 3, 4]);
});

test('delay and runAt start a job when due, with no poll, behind one that is far off', async () => {
  const worker = await start({ providers: [handler('due', () => undefined)] });
  const producer = await start();
  const far = await producer.queue.enqueue('due', null, { delay: '99y', priority: -1 });
  const runAt = new Date(Date.now() + 400);
  await Promise.all([
    worker.run('due', 'here', { delay: '0.3s' }),
    producer.run('due', 'elsewhere', { delay: 600 }),
    producer.run('due', 'date', { runAt }),
    producer.run('due', 'text', { runAt: runAt.toISOString(), group: 'tenant' }),
    producer.run('due', 'past', { runAt: '1999-01-01T00:00:00+05:30' }),
  ]);
  const ran = Object.fromEntries((await jobs('due')).map((row) => [row.payload, row]));
  expect(ran.here.started_at - ran.here.created_at).toBeGreaterThanOrEqual(300);
  expect(ran.elsewhere.started_at - ran.elsewhere.created_at).toBeGreaterThanOrEqual(600);
  expect(+ran.date.started_at).toBeGreaterThanOrEqual(+runAt);
  expect(+ran.text.started_at).toBeGreaterThanOrEqual(+runAt);
  expect(await job(far.id)).toMatchObject({ state: 'scheduled' });
});

test('a worker that boots later starts a delayed job on time', async () => {
  const { queue } = await start();
  const { id } = await queue.enqueue('later', null, { delay: 700 });
  await start({ providers: [handler('later', () => 'ran')] });
  expect(await queue.result(id)).toBe('ran');
});

test.each([
  [undefined, 10],
  [3, 3],
])('concurrency %s runs %i at once', async (concurrency, expected) => {
  const release = gate();
  let [running, most] = [0, 0];
  const hold = async () => {
    most = Math.max(most, ++running);
    await release;
    await new Promise(setImmediate);
    running--;
  };
  const { queue } = await start({ providers: [handler('slots', hold, { concurrency })] });
  const enqueued = await queue.enqueueMany('slots', Array(60).fill({ payload: null }));
  await until(() => running === expected);
  release.open();
  await Promise.all(enqueued.map(({ id }) => queue.result(id)));
  expect(most).toBe(expected);
});

test('a snooze runs the job again later and uses no attempt', async () => {
  const attempts = [];
  const twice = (one) => (attempts.push(one.attempt) < 3 ? one.snooze(100) : 'awake');
  const app = await start({ providers: [handler('snooze', twice, { maxAttempts: 1 })] });
  expect(await app.run('snooze')).toBe('awake');
  expect(attempts).toEqual([1, 1, 1]);
  const [row] = await jobs('snooze');
  expect(row.errors).toEqual([]);
  expect(row.started_at - row.created_at).toBeGreaterThanOrEqual(200);
});

test("keepFor is an hour, the handler's or the job's, and 0 deletes at once", async () => {
  const { queue } = await start({
    providers: [handler('hour', () => 1), handler('day', () => 1, { keepFor: '1d' })],
  });
  const gone = await queue.enqueue('day', null, { keepFor: 0 });
  const kept = [
    await queue.enqueue('hour', null),
    await queue.enqueue('day', null),
    await queue.enqueue('day', null, { keepFor: '5m' }),
  ];
  for (const { id } of kept) await reaches(id, 'completed');
  await until(async () => !(await job(gone.id)));
  expect(
    await db.query(`select extract(epoch from expires_at - ended_at)::integer as seconds
      from pgqueue.ended_job where queue in ('hour', 'day') order by id`),
  ).toEqual([{ seconds: 3600 }, { seconds: 86_400 }, { seconds: 300 }]);
});

test('a crowd of workers runs each job without a poll, and counts only its own kind', async () => {
  const work = (name) => start({ pollInterval: '1h', providers: [handler(name, () => 'done')] });
  const producer = await start();
  await work('apart');
  let last;
  for (let n = 0; n < 8; n++) last = await work('crowded');
  const { lease } = last.app.get(QueueEngine);
  await until(() => lease.peers > 0);
  expect(lease.peers).toBe(7);
  for (let n = 0; n < 10; n++) expect(await producer.run('crowded')).toBe('done');
});

test('polling finds a job whose wake-up never came', async () => {
  const app = await start({ pollInterval: 100, providers: [handler('unwoken', () => 'found')] });
  await app.run('unwoken');
  const [{ reply }] = await db.query(
    `select pgqueue.enqueue_many('unwoken', '[1]', null, null)::json reply`,
  );
  expect((await reaches(String(reply.ids[0]), 'completed')).result).toBe('found');
});

test('jobs that were claimed ahead of a slow one and handed back keep their order', async () => {
  const payloads = Array.from({ length: 600 }, (_, n) => n);
  const { queue } = await start();
  await queue.enqueueMany(
    'stalling',
    payloads.map((payload) => ({ payload })),
  );
  const order = [];
  const work = ({ payload }) => {
    order.push(payload);
    // Blocks the thread for longer than a claimed job may wait.
    if (payload % 200 === 100) blockEventLoop(150);
  };
  await start({ providers: [handler('stalling', work, { concurrency: 1 })] });
  await until(() => order.length === payloads.length);
  expect(order).toEqual(payloads);
});
