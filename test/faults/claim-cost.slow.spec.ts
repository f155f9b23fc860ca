import { allowBroken, session, until } from '../support/index.js';
import { ClaimRig } from './claim-rig.js';

// One test blocks jobs without making their flow.
allowBroken('blocked_job_has_cause');

const CLAIM = 5;
const TENANTS = 20_000;
const HOUR = 3_600_000;

/** Measures a claim before and after `change`. */
async function expectSameCost(rig, change) {
  const before = await rig.cost(CLAIM);
  await change();
  const after = await rig.cost(CLAIM);
  if (process.env.SHOW_COSTS) process.stderr.write(`${before} -> ${after} buffers\n`);
  expect(before).toBeGreaterThan(CLAIM);
  expect(after).toBeLessThanOrEqual(2 * before);
}

const giveRules = (rig, column, value) =>
  rig.db.query(`
    insert into pgqueue.policy (queue, group_key, ${column})
    select 'work', 'other' || n, '${value}' from generate_series(1, ${TENANTS}) n`);

describe('a claim costs what its own jobs cost', () => {
  test.each([
    [80_000, 'tenants', `'group_key', 'g' || n % 200`, {}],
    [20_000, 'limited tenants', `'group_key', 'g' || n % 200`, { groupConcurrency: 5 }],
    [20_000, 'ordering keys', `'ordering_key', 'k' || n % 200`, {}],
  ])('after %i jobs of 200 %s under an old snapshot', async (jobs, _, options, limits) => {
    const rig = await ClaimRig.start(limits);
    const old = await session(rig.db.directUrl, 'begin isolation level repeatable read; select 1');
    await rig.enqueue(1000, options);
    await expectSameCost(rig, async () => {
      for (let done = 0; done < jobs; done += 2000) {
        await rig.enqueue(2000, options);
        await rig.work(2000, 400);
      }
    });
    await old.end();
  });

  test.each([
    ['paused', 'paused_until', 'infinity', 0],
    ['at their rate limit', 'overrides', `{"groupRateLimit": {"max": 1, "per": ${HOUR}}}`, TENANTS],
  ])('beside 20,000 tenants that are %s', async (_, column, value, starts) => {
    const rig = await ClaimRig.start();
    await rig.value(`select pgqueue.set_policy('work', 'idle', '{"pauseMs": null}')`);
    await rig.enqueue(9 * CLAIM, `'group_key', 'active'`);
    await expectSameCost(rig, async () => {
      await giveRules(rig, column, value);
      await rig.enqueue(2 * TENANTS, `'group_key', 'other' || 1 + n % ${TENANTS}`);
      await rig.work(starts, 2500);
      await until(
        async () => {
          expect((await rig.claim(CLAIM)).ids).toEqual([]);
          return rig.value(`select turns = '{}' from pgqueue.queue_state`);
        },
        { interval: 0 },
      );
      await rig.enqueue(9 * CLAIM, `'group_key', 'active'`);
    });
  });

  test('beside 20,000 idle tenants with limits of their own', async () => {
    const rig = await ClaimRig.start({ groupConcurrency: 10 });
    await rig.enqueue(100, `'group_key', 'active'`);
    await expectSameCost(rig, () => giveRules(rig, 'overrides', '{"groupConcurrency": 3}'));
  });

  test('beside 200 long jobs under a globalConcurrency that is never reached', async () => {
    const rig = await ClaimRig.start({ globalConcurrency: 100_000 });
    await rig.enqueue(21_000);
    await expectSameCost(rig, async () => {
      for (let long = 0; long < 200; long++) await rig.complete(await rig.claim(100), 1);
    });
  });

  test.each([
    ['an ordering key', `'ordering_key', 'k', 'delay_ms', ${HOUR}`],
    ['a flow', `'parents', '[0]'::jsonb`],
  ])('beside jobs blocked by %s, with plans made for a small table', async (_, options) => {
    const rig = await ClaimRig.start();
    await rig.enqueue(100);
    await rig.db.query('vacuum analyze');
    await expectSameCost(rig, () => rig.enqueue(50_000, options));
  });
});

describe("a small tenant's job takes the next free slot", () => {
  const small = `'group_key', 'small'`;

  test.each([
    ['ready jobs', ''],
    ['jobs with an ordering key each', `, 'ordering_key', 'k' || n`],
    ['jobs that have just come due', `, 'delay_ms', 1`],
  ])("behind another's 100,000 %s", async (_, options) => {
    const rig = await ClaimRig.start();
    await rig.enqueue(100_000, `'group_key', 'big'${options}`);
    await rig.enqueue(1, small + options);
    await rig.value('select pg_sleep(0.002)');
    expect((await rig.claim(2)).groups.sort()).toEqual(['big', 'small']);

    await rig.work(1, 1);
    await rig.enqueue(1, `'group_key', 'later'${options}`);
    await rig.value('select pg_sleep(0.002)');
    expect((await rig.claim(1)).groups).toEqual(['later']);
    await rig.work(5000, 2500);
  });
});
