import { QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { HeldRuns } from './held-runs.js';

const db = await createDatabase();
const client = await startApp(db);
const { queue } = client;
const admin = client.app.get(QueueAdmin);

const work = (name, handle, options) =>
  startApp(db, {
    pollInterval: '10m',
    shutdownTimeout: 0,
    providers: [handler(name, handle, options)],
  });
/** Slow enough that the worker claims nothing ahead. */
const slowly = () => new Promise((resolve) => setTimeout(resolve, 25));

test.each([
  ['groupConcurrency', { groupConcurrency: 3 }],
  ['groupRateLimit', { groupRateLimit: { max: 3, per: '1h' } }],
])("%s counts a group's jobs of all priorities together", async (name, limits) => {
  await queue.enqueueMany(name, [
    ...times(8, (priority) => ({ payload: priority, group: '__proto__', priority })),
    { payload: 'last', priority: 9 },
  ]);
  const runs = new HeldRuns();
  await work(name, runs.handle, limits);
  await until(() => runs.payloads.includes('last'));
  expect(runs.payloads).toEqual([0, 1, 2, 'last']);
  expect(await admin.stats(name)).toMatchObject({ running: 4, ready: 5 });
});

test('groups take turns behind any number of other priorities', async () => {
  await queue.enqueueMany('deep', [
    ...times(100, (priority) => ({ payload: 0, priority, delay: '1h' })),
    ...times(30, (i) => ({ payload: 0, group: `g${i % 3}`, priority: 100 })),
  ]);
  const groups = [];
  const app = await work('deep', (job) => slowly(groups.push(job.group)), { concurrency: 1 });
  await until(() => groups.length >= 6);
  await app.close();
  expect(groups.slice(0, 6).sort()).toEqual(['g0', 'g0', 'g1', 'g1', 'g2', 'g2']);
});

test('groups share batches evenly when the size does not divide among them', async () => {
  await queue.enqueueMany(
    'uneven',
    times(300, (i) => ({ payload: 0, group: `g${i % 3}` })),
  );
  const groups = [];
  const app = await work('uneven', (jobs) => slowly(groups.push(...jobs.map((job) => job.group))), {
    concurrency: 1,
    batch: { size: 7 },
  });
  await until(() => groups.length >= 42);
  await app.close();
  const share = (group) => groups.slice(0, 42).filter((name) => name === group).length;
  expect(['g0', 'g1', 'g2'].map(share)).toEqual([14, 14, 14]);
});

test('a job starts among thousands of groups at their limit that keep getting more', async () => {
  const job = (i) => ({ payload: 0, group: `g${i % 3000}` });
  await queue.enqueueMany('crowd', times(6000, job));
  const groups = [];
  await work('crowd', ({ group }) => void groups.push(group), {
    groupRateLimit: { max: 1, per: '1h' },
  });
  await until(() => groups.length >= 3000);
  for (let i = 0; i < 10; i++) await slowly(await queue.enqueue('crowd', 0, { group: `g${i}` }));
  await queue.enqueue('crowd', 0, { group: 'new' });
  await until(() => groups.includes('new'));
  expect(groups).toHaveLength(3001);
});
