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
