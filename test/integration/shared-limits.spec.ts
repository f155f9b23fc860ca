import { JobHandler } from 'nestjs-pg-queue';
import { times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { startFleet } from './flow-control-harness.js';

const hourly = (max, name?) => ({ max, per: '1h', name });

const { db, client, admin, runs, numbered, states, drained } = await startFleet({
  mail: { rateLimit: hourly(5, 'mailer') },
  digest: { rateLimit: hourly(5, 'mailer') },
  apart: { rateLimit: hourly(5, 'other') },
  orders: { groupRateLimit: hourly(3, 'shop') },
  refunds: { groupRateLimit: hourly(3, 'shop') },
  daily: { rateLimit: { max: 4, per: '1d', name: 'mixed' } },
  brisk: { rateLimit: { max: 100, per: '1s', name: 'mixed' } },
  first: {},
  second: {},
  widened: { rateLimit: hourly(2) },
  narrowed: { rateLimit: { max: 5, per: 200 } },
  stretched: { rateLimit: hourly(2, 'stretched') },
  one: { rateLimit: hourly(9, 'api'), groupRateLimit: hourly(9, 'api') },
  list: { rateLimit: [hourly(9, 'api'), { max: 99, per: '1d' }] },
});
for (const held of Object.values(runs)) held.open();

/** A claim takes all that it may at once, so one that took too many would show here. */
async function expectStarted(name, count) {
  await until(() => runs[name].started.length >= count);
  expect((await states(name)).filter((state) => state !== 'ready')).toHaveLength(count);
}

const inGroup = (name, group, count) =>
  client.queue.enqueueMany(
    name,
    times(count, () => ({ payload: group, group })),
  );

test('limits with one name are one budget, and other names have their own', async () => {
  await numbered('mail', 3);
  await drained('mail');
  await numbered('digest', 10);
  await numbered('apart', 10);
  await expectStarted('digest', 2);
  await expectStarted('apart', 5);
});

test('a named group limit is one budget for each group', async () => {
  await inGroup('orders', 'a', 2);
  await drained('orders');
  await inGroup('refunds', 'a', 5);
  await inGroup('refunds', 'b', 5);
  await expectStarted('refunds', 4);
  expect(runs.refunds.payloads.sort().join('')).toBe('abbb');
});

test("a queue's starts count in the windows that other queues give the name", async () => {
  await numbered('brisk', 3);
  await drained('brisk');
  await numbered('daily', 5);
  await expectStarted('daily', 1);
});

test('setLimits takes names and lists, and getPolicy shows them', async () => {
  const rateLimit = [hourly(3, 'set'), { max: 50, per: '1d' }];
  await admin.setLimits('first', { rateLimit });
  await admin.setLimits('second', { rateLimit: hourly(3, 'set') });
  expect((await admin.getPolicy('first')).overrides.rateLimit).toEqual([
    { max: 3, per: 3_600_000, name: 'set' },
    { max: 50, per: 86_400_000 },
  ]);
  await numbered('first', 2);
  await drained('first');
  await numbered('second', 5);
  await expectStarted('second', 1);
});

test('earlier starts go on counting when a limit becomes a list', async () => {
  await numbered('widened', 10);
  await expectStarted('widened', 2);
  await admin.setLimits('widened', { rateLimit: [{ max: 100, per: '1s' }, hourly(3)] });
  await expectStarted('widened', 3);
});

test('a short window is not held up by the starts of a long one before it', async () => {
  await admin.setLimits('narrowed', { rateLimit: { max: 10, per: '366d' } });
  await numbered('narrowed', 20);
  await expectStarted('narrowed', 10);
  await admin.resetLimits('narrowed');
  await drained('narrowed');
});

test("a name's new window counts the earlier starts", async () => {
  await numbered('stretched', 10);
  await expectStarted('stretched', 2);
  await admin.setLimits('stretched', { rateLimit: { max: 3, per: '2h' } });
  await expectStarted('stretched', 3);
});

const [HOUR, DAY] = [3_600_000, 86_400_000];
const api = (max, per = HOUR) => ({ max, per, name: 'api' });
const daily = { max: 99, per: DAY };

test.each([
  ['one', { max: 1, per: HOUR }, api(1)],
  ['one', { max: 1, per: DAY }, api(1, DAY)],
  ['one', [daily], [api(9), daily]],
  ['one', hourly(1, 'own'), [api(9), { max: 1, per: HOUR, name: 'own' }]],
  ['one', hourly(1, null), { max: 1, per: HOUR }],
  ['one', hourly(null), null],
  ['one', { max: null, per: DAY }, api(9)],
  ['list', hourly(1), [api(1), daily]],
  ['list', { max: 1, per: DAY }, [api(9), { max: 1, per: DAY }]],
  ['list', { max: 1, per: 1000 }, [api(9), daily, { max: 1, per: 1000 }]],
  ['list', [hourly(null), { max: 5, per: DAY }], { max: 5, per: DAY }],
  ['list', null, null],
])('in the limit of "%s", setting %j leaves the rest', async (name, rateLimit, expected) => {
  await admin.resetLimits(name);
  await admin.setLimits(name, { rateLimit });
  expect((await admin.getPolicy(name)).overrides).toEqual({ rateLimit: expected });
});

test("a change builds on the last one, and a group's on its queue's", async () => {
  await admin.resetLimits('one');
  await admin.setLimits('one', { groupRateLimit: [daily] });
  await admin.setLimits('one', { groupRateLimit: hourly(5) });
  await admin.setLimits('one', { groupRateLimit: { max: 7, per: DAY } }, { group: 'g' });
  expect(await admin.getPolicy('one')).toMatchObject({
    overrides: { groupRateLimit: [api(5), daily] },
    groups: [{ overrides: { groupRateLimit: [api(5), { max: 7, per: DAY }] } }],
  });
});

test('a ledger never counts too few starts in a window, nor 1% too many, and stays small', async () => {
  const limits = { rateLimit: { max: 1e6, per: DAY } };
  const begun = Date.now() - HOUR;
  const claims = times(1200, (n) => ({
    at: begun + 3000 * n + ((n * 7919) % 2000),
    jobs: 1 + (n % 5),
  }));
  await db.query(
    `select pgqueue.count_starts('ledger', '{""}', $1, to_timestamp(at / 1000.0), jobs)
    from jsonb_to_recordset($2) c (at bigint, jobs integer)`,
    [limits, JSON.stringify(claims)],
  );
  const now = begun + HOUR + 0.5;
  const within = (per) =>
    claims.reduce((sum, { at, jobs }) => sum + (at > now - per ? jobs : 0), 0);
  for (const per of times(30, (n) => 1000 + 4321 * n * n)) {
    const [{ used }] = await db.query(
      `select 1000000 - allowance as used from pgqueue.room('ledger', '', $1, 0, to_timestamp($2))`,
      [{ rateLimit: { max: 1e6, per } }, now / 1000],
    );
    expect(used).toBeGreaterThanOrEqual(within(per));
    expect(used).toBeLessThanOrEqual(within(1.01 * per));
  }
  const rows = await db.query(`select from pgqueue.rate_bucket where queue = 'ledger'`);
  expect(rows.length).toBeLessThan(620);
});

test('every window of a list holds over racing queues and processes', async () => {
  const starts = [];
  const rateLimit = [
    { max: 4, per: 60, name: 'race' },
    { max: 10, per: 400, name: 'race' },
  ];
  const names = ['left', 'right'];
  const note = () => void starts.push(performance.now());
  const providers = names.map((name) => handler(name, note, { rateLimit }));
  await Promise.all(times(2, () => startApp(db, { providers, pollInterval: '10m' })));
  await Promise.all(names.map((name) => numbered(name, 18)));
  await Promise.all(names.map(drained));

  expect(starts).toHaveLength(36);
  for (const { max, per } of rateLimit) {
    const spans = starts.slice(max).map((at, i) => at - starts[i]);
    expect(Math.min(...spans)).toBeGreaterThanOrEqual(per);
  }
});

test.each([
  [[], /rateLimit must be .* a list of 1 to 10/],
  [times(11, () => hourly(1)), /a list of 1 to 10/],
  [[hourly(1), { max: 1 }], /rateLimit\[1\]\.per/],
  [hourly(1, ''), /rateLimit\.name/],
])('refuses a bad list or name (%#)', async (rateLimit, message) => {
  expect(() => JobHandler('refused', { rateLimit })).toThrow(message);
  await expect(admin.setLimits('refused', { rateLimit })).rejects.toThrow(message);
});
