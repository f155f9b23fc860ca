import { setTimeout as sleep } from 'node:timers/promises';
import { times, until } from '../support/index.js';
import { startFleet } from './flow-control-harness.js';
import { HeldRuns } from './held-runs.js';

const { client, admin, work } = await startFleet({});
const { queue } = client;

/** Slow enough that the worker claims nothing ahead. */
const SLOW_MS = 25;

/** The groups of the first jobs that a slow worker with one slot starts. */
async function firstTurns(name, count, options = {}) {
  const groups = [];
  const note = (jobs) => {
    groups.push(...[jobs].flat().map((job) => job.group ?? 'none'));
    return sleep(SLOW_MS);
  };
  const app = await work(name, note, { concurrency: 1, ...options });
  await until(() => groups.length >= count);
  await app.close();
  return groups.slice(0, count);
}

const jobsOf = (group, count, options = {}) =>
  times(count, () => ({ payload: 0, group, ...options }));

test('groups take turns with each other and with jobs in no group', async () => {
  await queue.enqueueMany('turns', [
    ...jobsOf('big', 500),
    ...jobsOf(undefined, 500),
    ...jobsOf('__proto__', 2),
  ]);
  expect((await firstTurns('turns', 6)).sort().join(' ')).toBe(
    '__proto__ __proto__ big big none none',
  );
});

test('groups take turns within a priority, not across', async () => {
  await queue.enqueueMany('ranked', [
    ...jobsOf('later', 6),
    ...jobsOf('urgent', 6, { priority: -1 }),
  ]);
  expect(await firstTurns('ranked', 12)).toEqual([
    ...Array(6).fill('urgent'),
    ...Array(6).fill('later'),
  ]);
});

test('all groups get a turn before any gets a second, however many there are', async () => {
  await queue.enqueueMany(
    'many',
    times(600, (i) => ({ payload: 0, group: `g${i % 200}` })),
  );
  await admin.setLimits('many', { groupConcurrency: 1 });
  // A reader, since a worker on a busy machine may hand back jobs that have had their turn.
  const take = `select "group", pgqueue.complete_job(receipt) from pgqueue.read_jobs('many', '1h', 30)`;
  const groups = [];
  while (groups.length < 200)
    groups.push(...(await client.dataSource.query(take)).map((job) => job.group));
  expect(new Set(groups.slice(0, 200)).size).toBe(200);
});

test.each([
  ['groupConcurrency', { groupConcurrency: 3 }],
  ['groupRateLimit', { groupRateLimit: { max: 3, per: '1h' } }],
])("%s counts a group's jobs of all priorities together", async (name, limits) => {
  await queue.enqueueMany(name, [
    ...times(8, (priority) => ({ payload: priority, group: '__proto__', priority })),
    { payload: 'last', priority: 9 },
  ]);
  const runs = new HeldRuns();
  await work(name, runs.handle, limits, { shutdownTimeout: 0 });
  await until(() => runs.payloads.includes('last'));
  expect(runs.payloads).toEqual([0, 1, 2, 'last']);
  expect(await admin.stats(name)).toMatchObject({ running: 4, ready: 5 });
});

test('groups take turns behind any number of other priorities', async () => {
  await queue.enqueueMany('deep', [
    ...times(100, (priority) => ({ payload: 0, priority, delay: '1h' })),
    ...times(30, (i) => ({ payload: 0, group: `g${i % 3}`, priority: 100 })),
  ]);
  expect((await firstTurns('deep', 6)).sort()).toEqual(['g0', 'g0', 'g1', 'g1', 'g2', 'g2']);
});

test('groups share batches evenly when the size does not divide among them', async () => {
  await queue.enqueueMany(
    'uneven',
    times(300, (i) => ({ payload: 0, group: `g${i % 3}` })),
  );
  const groups = await firstTurns('uneven', 42, { batch: { size: 7 } });
  const share = (group) => groups.filter((name) => name === group).length;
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
  for (let i = 0; i < 10; i++) {
    await queue.enqueue('crowd', 0, { group: `g${i}` });
    await sleep(SLOW_MS);
  }
  await queue.enqueue('crowd', 0, { group: 'new' });
  await until(() => groups.includes('new'));
  expect(groups).toHaveLength(3001);
});
