import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import fc from 'fast-check';
import { JobHandler, JobSchedule, PgQueueModule, ScheduleService } from 'nestjs-pg-queue';
import { PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { createDatabase, eventually, until } from '../support/index.js';
import { startApp } from '../support/nest-app.js';
import { cliFor } from './cli-harness.js';

@Injectable()
class Sync {
  @JobHandler('sync')
  @JobSchedule({ every: 100, limit: 3 })
  run() {}
}

const db = await createDatabase();
const pod = await startApp(db, { providers: [Sync] });
const schedules = pod.app.get(ScheduleService);
const MINUTE = 60_000;

const ticksOf = async (queue) =>
  (await db.query(`select meta from pgqueue.jobs where queue = $1 order by id`, [queue])).map(
    ({ meta }) => Date.parse(meta.tick),
  );
const listed = async (queue) => (await schedules.list({ queue }))[0];
const hasEnded = (queue) => until(async () => (await listed(queue)).ended);

test('the ticks that get a job are those of the timetable, within its bounds and up to its limit', async () => {
  // The schedules are left as an outage of ten hours would leave them, and ended before it did.
  const outage = Math.floor(Date.now() / MINUTE - 600) * MINUTE;
  const moment = (min, max) => fc.integer({ min, max }).map((half) => outage + (half * MINUTE) / 2);
  const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 3 });
  const cases = fc.sample(
    fc.record({
      every: maybe(fc.constantFrom(7 * MINUTE, 90 * MINUTE, 1_000_001)),
      start: maybe(moment(-200, 400)),
      end: fc.oneof(moment(600, 1100), moment(600, 601)),
      limit: maybe(fc.integer({ min: 1, max: 60 })),
      missed: fc.constantFrom('all', 'latest', 'skip'),
      overlap: fc.constantFrom('allow', 'allow', 'skip'),
    }),
    { seed: 3, numRuns: 80 },
  );
  await pod.dataSource.transaction(async (manager) => {
    for (const [n, { every, start, end, ...rest }] of cases.entries()) {
      const times = every ? { every } : { cron: '*/10 * * * *' };
      const bounds = { startAt: start && new Date(start), endAt: new Date(end) };
      await schedules.upsert(
        `s${n}`,
        { queue: `s${n}`, ...times, ...bounds, ...rest },
        { manager },
      );
    }
    await manager.query(`update pgqueue.schedule set due_at = $1 where name ~ '^s\\d'`, [
      new Date(outage),
    ]);
  });
  await until(
    async () =>
      !(await db.query(`select from pgqueue.schedule where name ~ '^s\\d' and due_at is not null`))
        .length,
  );

  for (const [n, { every, start, end, limit, missed, overlap }] of cases.entries()) {
    const [step, origin] = every ? [every, start ?? 0] : [10 * MINUTE, 0];
    const all = [];
    const first = origin + Math.ceil((Math.max(outage, start ?? 0) - origin) / step) * step;
    for (let tick = first; tick <= end; tick += step) all.push(tick);
    // Nobody works these queues, so a schedule that skips overlaps gets one job.
    const expected = { all, latest: all.slice(-1), skip: [] }[missed].slice(
      0,
      overlap === 'skip' ? 1 : limit,
    );
    expect({ ...cases[n], ticks: await ticksOf(`s${n}`) }).toEqual({
      ...cases[n],
      ticks: expected,
    });
    expect(await listed(`s${n}`)).toMatchObject({
      ended: true,
      nextRunAt: null,
      runsLeft: limit ? limit - expected.length : null,
      lastRunAt: expected.length ? new Date(expected.at(-1)) : null,
    });
  }
});

test("a decorator's limit outlasts a restart", async () => {
  await hasEnded('sync');
  await startApp(db, { providers: [Sync] });
  await schedules.upsert('witness', { queue: 'witness', every: 100, limit: 3 });
  await hasEnded('witness');
  expect(await ticksOf('sync')).toHaveLength(3);
  expect(await listed('sync')).toMatchObject({ cron: null, every: 100, limit: 3, declared: true });
});

test('the same upsert adds no tick, a higher limit goes on, and new times count afresh', async () => {
  for (const [every, limit, total] of [
    [100, 2, 2],
    [100, 2, 2],
    [100, 3, 3],
    [150, 2, 5],
  ]) {
    await schedules.upsert('again', { queue: 'again', every, limit });
    await eventually(async () =>
      expect(await db.query(`select due_at from pgqueue.schedule where name = 'again'`)).toEqual([
        { due_at: null },
      ]),
    );
    expect(await ticksOf('again')).toHaveLength(total);
  }
});

test('a start of now is the first tick', async () => {
  const startAt = new Date();
  await schedules.upsert('now', { queue: 'now', every: '1d', startAt });
  await eventually(async () => expect(await ticksOf('now')).toEqual([+startAt]));
  expect((await listed('now')).nextRunAt).toEqual(new Date(+startAt + 1440 * MINUTE));
});

test('the list and the command line show a later start, through a pause', async () => {
  const [startAt, endAt] = ['2040-01-01T00:07:00.000Z', '2041-01-01T00:00:00.000Z'];
  await schedules.upsert('later', { queue: 'later', every: '90m', startAt, endAt, limit: 5 });
  await schedules.upsert('hourly', { queue: 'hourly', cron: '@hourly', startAt });
  await schedules.pause('hourly');
  await schedules.resume('hourly');
  expect((await listed('hourly')).nextRunAt).toEqual(new Date('2040-01-01T01:00:00Z'));
  const { stdout } = await cliFor(db.directUrl).run('schedules');
  expect(stdout).toMatch(
    new RegExp(`later +every 90m +- +- +${startAt} +from ${startAt}, until ${endAt}, 5 of 5 left`),
  );
  expect(stdout).toMatch(/sync +every 100ms +- +\S+ +ended +0 of 3 left/);
});

test('the test helpers keep to the bounds', async () => {
  const app = await Test.createTestingModule({
    imports: [PgQueueModule.forRoot(), PgQueueTestingModule.forRoot()],
    providers: [Sync],
  }).compile();
  const [startAt, endAt] = [60, 240].map((minutes) => new Date(Date.now() + minutes * MINUTE));
  const tester = app.get(QueueTester);
  try {
    await tester.advance('1s');
    expect(await tester.enqueued('sync')).toHaveLength(3);
    await app.get(ScheduleService).upsert('some', { queue: 'some', every: '1h', startAt, endAt });
    await tester.advance('30m');
    expect(await tester.enqueued('some')).toEqual([]);
    await tester.advance('1d');
    expect(await tester.enqueued('some')).toHaveLength(4);
  } finally {
    await app.close();
  }
});
