import { setTimeout as sleep } from 'node:timers/promises';
import { JobHandler } from 'nestjs-pg-queue';
import { times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { startFleet } from './flow-control-harness.js';
import { HeldRuns } from './held-runs.js';

const { db, client, admin, runs, states, drained } = await startFleet({
  global: { globalConcurrency: 3 },
  tenants: { groupConcurrency: 2 },
  hourly: { groupRateLimit: { max: 2, per: '1h' } },
  changed: { globalConcurrency: 1 },
  vip: { groupConcurrency: 1 },
  imposed: {},
  paused: {},
  pausedGroup: {},
  brief: {},
});
const { queue } = client;

const add = (name, count, options = {}) =>
  queue.enqueueMany(
    name,
    times(count, () => ({ payload: options.group ?? 'none', ...options })),
  );
/** A claim takes all that it may at once, so one that took too many would show here. */
async function expectRunning(name, count, held = runs[name]) {
  await until(() => held.running.size >= count);
  expect((await states(name)).filter((state) => state === 'running')).toHaveLength(count);
}

describe('concurrency', () => {
  test('globalConcurrency holds over all apps, and a freed slot is filled', async () => {
    await add('global', 30);
    await expectRunning('global', 3);
    runs.global.started[0].end();
    await runs.global.nth(4);
    await expectRunning('global', 3);
    runs.global.open();
    await drained('global');
  });

  test('groupConcurrency holds for each group, and not for jobs in none', async () => {
    await add('tenants', 50, { group: 'a', priority: -1 });
    await add('tenants', 5, { group: 'b' });
    await add('tenants', 4);
    await expectRunning('tenants', 8);
    expect(runs.tenants.payloads.sort().join(' ')).toBe('a a b b none none none none');
    runs.tenants.open();
    await drained('tenants');
  });

  test('both hold while quick jobs of three apps race', async () => {
    const now = { all: 0, g0: 0, g1: 0, g2: 0 };
    const most = { ...now };
    const work = async ({ group }) => {
      for (const name of ['all', group]) most[name] = Math.max(most[name], ++now[name]);
      await sleep(2);
      for (const name of ['all', group]) now[name]--;
    };
    const providers = [handler('race', work, { globalConcurrency: 5, groupConcurrency: 2 })];
    await Promise.all(times(3, () => startApp(db, { providers, pollInterval: '10m' })));
    await Promise.all(times(3, (i) => add('race', 100, { group: `g${i}` })));
    await drained('race');
    expect(most).toEqual({ all: 5, g0: 2, g1: 2, g2: 2 });
  });
});

describe('rates', () => {
  test('no window holds more starts than allowed, retries included', async () => {
    const starts = [];
    const work = ({ group, attempt }) => {
      starts.push({ group, at: performance.now() });
      if (attempt === 1) throw new Error('once');
    };
    const options = {
      rateLimit: { max: 12, per: 300 },
      groupRateLimit: { max: 5, per: 200 },
      backoff: { type: 'fixed', delay: 0 },
    };
    const providers = [handler('rated', work, options)];
    await Promise.all(times(3, () => startApp(db, { providers, pollInterval: '10m' })));
    await Promise.all(times(3, (i) => add('rated', 10, { group: `g${i}` })));
    await drained('rated');

    const shortestSpan = (list, max) =>
      Math.min(...list.slice(max).map((s, i) => s.at - list[i].at));
    expect(starts).toHaveLength(60);
    expect(shortestSpan(starts, 12)).toBeGreaterThanOrEqual(300);
    for (const group of ['g0', 'g1', 'g2']) {
      const own = starts.filter((start) => start.group === group);
      expect(shortestSpan(own, 5)).toBeGreaterThanOrEqual(200);
    }
  });

  test('a group that has used up its rate holds no other up', async () => {
    runs.hourly.open();
    await add('hourly', 20, { group: 'a', priority: -1 });
    await add('hourly', 1, { group: 'b' });
    await add('hourly', 3);
    await runs.hourly.nth(6);
    expect(runs.hourly.payloads.sort().join(' ')).toBe('a a b none none none');

    await admin.setLimits('hourly', { groupRateLimit: { max: 5, per: '1h' } }, { group: 'a' });
    await runs.hourly.nth(9);
    expect((await states('hourly')).filter((state) => state === 'ready')).toHaveLength(15);
  });

  test('jobs that were claimed and handed back do not use up the rate', async () => {
    const held = new HeldRuns();
    const work = (job) => (job.payload < 10 ? undefined : held.handle(job));
    const options = { concurrency: 1, rateLimit: { max: 40, per: '1h' } };
    await queue.enqueueMany(
      'refunded',
      times(40, (payload) => ({ payload })),
    );
    await startApp(db, { providers: [handler('refunded', work, options)] });
    await held.nth(1);
    await until(async () => (await states('refunded')).filter((s) => s === 'ready').length === 29);
    held.open();
    await drained('refunded');
    expect(held.started).toHaveLength(30);
  });
});

describe('setLimits', () => {
  test("raises and lifts the handler's limit at once", async () => {
    await add('changed', 8);
    await expectRunning('changed', 1);
    await admin.setLimits('changed', { globalConcurrency: 3 });
    await expectRunning('changed', 3);
    await admin.setLimits('changed', { globalConcurrency: null });
    await expectRunning('changed', 8);
    runs.changed.open();
  });

  test('gives one group a limit of its own', async () => {
    await admin.setLimits('vip', { groupConcurrency: 3 }, { group: 'gold' });
    await add('vip', 5, { group: 'gold' });
    await add('vip', 5, { group: 'free' });
    await expectRunning('vip', 4);
    expect(runs.vip.payloads.sort().join(' ')).toBe('free gold gold gold');
    runs.vip.open();
  });

  test('counts jobs that were running before, and goes on when they end', async () => {
    await add('imposed', 3);
    await expectRunning('imposed', 3);
    await admin.setLimits('imposed', { globalConcurrency: 2 });
    await add('imposed', 4);
    for (const run of runs.imposed.started.slice(0, 2)) run.end();
    await runs.imposed.nth(4);
    await expectRunning('imposed', 2);
    runs.imposed.open();
  });
});

test('in a rollout the newer limit holds, even for old pods that restart, until it is rolled back', async () => {
  const held = new HeldRuns();
  const pod = (globalConcurrency) =>
    startApp(db, { providers: [handler('rollout', held.handle, { globalConcurrency })] });
  await pod(5);
  const newer = await pod(2);
  await newer.queue.drain();
  await pod(5);
  await add('rollout', 10);
  await expectRunning('rollout', 2, held);

  await newer.close();
  await expectRunning('rollout', 5, held);
  held.open();
});

describe('pause', () => {
  test('lets running jobs finish and starts no others until resume', async () => {
    await add('paused', 1);
    await runs.paused.nth(1);
    await admin.pause('paused');
    await add('paused', 1);
    await add('paused', 1, { group: 'g', orderingKey: 'k' });
    runs.paused.open();
    // Only a claim moves a job to the head of its key, so one has seen these jobs.
    await until(async () => (await states('paused')).join() === 'completed,ready,ready');
    expect(runs.paused.started).toHaveLength(1);
    await admin.resume('paused');
    await drained('paused');
  });

  test('of a group holds only that group', async () => {
    runs.pausedGroup.open();
    await admin.pause('pausedGroup', { group: 'a' });
    await add('pausedGroup', 2, { group: 'a', priority: -1 });
    await add('pausedGroup', 1, { group: 'b' });
    await until(async () => (await states('pausedGroup')).join() === 'ready,ready,completed');
    expect(runs.pausedGroup.payloads).toEqual(['b']);
    await admin.resume('pausedGroup', { group: 'a' });
    await drained('pausedGroup');
  });

  test.each([undefined, 'g'])('for a time ends by itself (group %s)', async (group) => {
    runs.brief.open();
    const before = performance.now();
    await admin.pause('brief', { for: 300, ...(group && { group }) });
    await add('brief', 1, { group });
    await drained('brief');
    expect(performance.now() - before).toBeGreaterThanOrEqual(300);
  });
});

test.each([
  [{ globalConcurrency: 0 }, /globalConcurrency/],
  [{ groupConcurrency: 1.5 }, /groupConcurrency/],
  [{ rateLimit: { max: 5 } }, /per/],
  [{ groupRateLimit: { max: 5, per: 'often' } }, /groupRateLimit\.per/],
])('refuses %j by name', async (limits, message) => {
  expect(() => JobHandler('refused', limits)).toThrow(message);
  await expect(admin.setLimits('refused', limits)).rejects.toThrow(message);
});
