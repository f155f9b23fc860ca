import { randomBytes } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import {
  aesGcmCodec,
  defineQueue,
  type Job,
  JobHandler,
  JobSchedule,
  type JobScheduleOptions,
  type QueueRef,
  ScheduleService,
} from 'nestjs-pg-queue';
import { QueueEngine } from '@pg-queue/queue';
import { createDatabase, until } from '../support/index.js';
import { type AppOptions, handler, startApp } from '../support/nest-app.js';

const db = await createDatabase();
const EACH_SECOND = '* * * * * *';
const YEARLY = '0 0 1 1 *';

function scheduled(queue: QueueRef, ...schedules: [string, JobScheduleOptions?][]) {
  @Injectable()
  class Reports {
    @JobHandler(queue as string)
    run() {}
  }
  for (const [cron, options] of [...schedules].reverse()) {
    JobSchedule(cron, options)(Reports.prototype, 'run', {});
  }
  return Reports;
}

let schema = '';
let schemas = 0;
let pods: { close(): Promise<void> }[] = [];
beforeEach(() => void (schema = `case_${++schemas}`));
afterEach(async () => {
  await Promise.all(pods.map((pod) => pod.close()));
  pods = [];
});

async function startPod(options: AppOptions = {}) {
  const pod = await startApp(db, { schema, ...options });
  pods.push(pod);
  return { ...pod, schedules: pod.app.get(ScheduleService) };
}
const jobs = () =>
  db.query(`select payload, meta ->> 'schedule' as name from ${schema}.jobs order by id`);
const isPlanned = (count: number) =>
  until(async () => {
    const rows = await db.query(`select from ${schema}.schedule where due_at > now() + '1 s'`);
    return rows.length === count;
  });
/** Stands in for years in which nothing ran. */
const turnBack = (years: number) =>
  db.query(
    `update ${schema}.schedule
     set due_at = (due_at at time zone 'UTC' - $1 * interval '1 year') at time zone 'UTC'`,
    [years],
  );

describe('a schedule made at run time', () => {
  it('is noticed without a poll, carries its options, and ends when removed', async () => {
    const seen: Job<string>[] = [];
    const providers = [handler('q', (job: Job<string>) => void seen.push(job))];
    const { app } = await startPod({ pollInterval: '5m', providers });
    const schedules = new ScheduleService(app.get(QueueEngine).database);
    const options = { payload: 'a\0b', group: 'acme', meta: { plan: 'pro' } };
    await schedules.upsert('s', { queue: 'q', cron: EACH_SECOND, ...options });
    await until(() => seen.length >= 2);
    expect(seen[0]).toMatchObject({ ...options, meta: { plan: 'pro', schedule: 's' } });
    expect(Date.parse(seen[1]!.meta.tick!) - Date.parse(seen[0]!.meta.tick!)).toBe(1000);
    expect(await schedules.list()).toMatchObject([
      { name: 's', payload: 'a\0b', group: 'acme', declared: false, lastRunAt: expect.any(Date) },
    ]);
    expect([await schedules.remove('s'), await schedules.remove('s')]).toEqual([true, false]);
    expect(await schedules.list()).toEqual([]);
  });

  it('lists its next tick in its zone, and backfills nothing when new or changed', async () => {
    const { schedules } = await startPod({ listener: false, pollInterval: '5m' });
    await schedules.upsert('a', { queue: 'q', cron: YEARLY, missed: 'all' });
    await isPlanned(1);
    await turnBack(3);
    const timeZone = 'America/Lima';
    await schedules.upsert('a', { queue: 'q', cron: '0 0 1 7 *', timeZone, missed: 'all' });
    await schedules.upsert('b', { queue: 'other', cron: YEARLY });
    const [listed] = await schedules.list({ queue: 'q' });
    expect(listed?.nextRunAt?.toISOString()).toMatch(/-07-01T05:00:00/);
    await isPlanned(2);
    expect(await schedules.list({ limit: 1 })).toEqual([listed]);
    expect(await schedules.list({ after: 'a' })).toMatchObject([{ name: 'b' }]);
    expect(await jobs()).toEqual([]);
  });

  it('fires beside one whose stored time zone is mistyped', async () => {
    const { schedules, logs } = await startPod();
    await schedules.upsert('bad', { queue: 'q', cron: YEARLY });
    await db.query(`update ${schema}.schedule set time_zone = 'Europe/Pariss', due_at = now()`);
    await schedules.upsert('good', { queue: 'q', cron: EACH_SECOND });
    await until(async () => (await jobs()).length >= 2);
    expect(logs.filter((line) => line.includes('Europe/Pariss'))).toHaveLength(1);
    expect((await schedules.list())[0]).toMatchObject({
      nextRunAt: null,
      error: expect.stringContaining('Europe/Pariss'),
    });
  });

  it('fires each of thousands once, with two pods at work', async () => {
    const [{ schedules }] = [
      await startPod({ pollInterval: 100 }),
      await startPod({ pollInterval: 100 }),
    ];
    await schedules.upsert('first', { queue: 'q', cron: YEARLY });
    await isPlanned(1);
    await db.query(
      `insert into ${schema}.schedule (name, due_at, cron, time_zone, missed, queue, payload, options)
       select n, due_at, cron, time_zone, missed, queue, payload, options
       from ${schema}.schedule, generate_series(2, 5000) n`,
    );
    await turnBack(1);
    await isPlanned(5000);
    const names = (await jobs()).map((job) => job.name);
    expect([names.length, new Set(names).size]).toEqual([5000, 5000]);
  });
});

describe('a decorator', () => {
  it('honours missed after its pods restart, even while an enqueuing pod stays up', async () => {
    const each = (['all', 'latest', 'skip'] as const).map(
      (missed): [string, JobScheduleOptions] => [YEARLY, { name: missed, missed }],
    );
    const providers = [scheduled('q', ...each)];
    const first = await startPod({ providers });
    await isPlanned(3);
    await first.close();
    await turnBack(3);
    const api = await startPod();
    await until(async () => {
      const resting = await db.query(`select from ${schema}.schedule where undeclared_at notnull`);
      return resting.length === 3;
    });
    expect([await jobs(), await api.schedules.list()]).toEqual([[], []]);

    await startPod({ providers });
    await isPlanned(3);
    expect((await jobs()).map((job) => job.name).sort()).toEqual(['all', 'all', 'all', 'latest']);
  });

  it('is neither reverted nor removed by older pods, and ends with its last pod', async () => {
    const version = (payload: string) => ({
      providers: [scheduled('q', [EACH_SECOND, { payload }])],
    });
    const old = await startPod(version('old'));
    await until(async () => (await jobs()).length);
    const newer = await startPod(version('new'));
    await old.close();
    const restarted = await startPod(version('old'));
    const without = await startPod({ providers: [scheduled('q')] });
    const before = (await jobs()).length;
    await until(async () => (await jobs()).length >= before + 2);
    expect((await jobs()).slice(-2).map((job) => job.payload)).toEqual(['new', 'new']);
    expect(await without.schedules.list()).toMatchObject([{ name: 'q', declared: true }]);
    await expect(without.schedules.remove('q')).rejects.toMatchObject({ code: 'INVALID_STATE' });

    await Promise.all([newer.close(), restarted.close()]);
    expect(await without.schedules.list()).toEqual([]);
    await until(async () => (await db.query(`select from ${schema}.schedule`)).length === 0);
  });

  it('is one declaration under a codec, whose newer version outlasts restarts and keys', async () => {
    const [key, nextKey] = [randomBytes(32), randomBytes(32)];
    const boot = (cron: string, payload: string, keys = [key]) =>
      startPod({ codec: aesGcmCodec(keys), providers: [scheduled('q', [cron, { payload }])] });
    const versions = [
      [YEARLY, 'old'],
      ['@monthly', 'old'],
      ['@monthly', 'new'],
    ] as const;
    for (const [cron, payload] of versions) await boot(cron, payload);
    for (const [cron, payload] of versions.slice(0, 2)) {
      const { schedules } = await boot(cron, payload);
      expect(await schedules.list()).toMatchObject([{ cron: '@monthly', payload: 'new' }]);
    }
    const { schedules } = await boot('@monthly', 'new', [nextKey]);
    expect(await schedules.list()).toMatchObject([{ payload: 'new' }]);
    expect(
      await db.query(`select from ${schema}.declaration where kind = 'schedule'`),
    ).toHaveLength(3);
  });

  it('is named after its queue', async () => {
    const { schedules } = await startPod({ providers: [scheduled('q', [YEARLY], ['@monthly'])] });
    expect(await schedules.list()).toMatchObject([
      { name: 'q', cron: YEARLY, payload: {}, timeZone: 'UTC', missed: 'latest' },
      { name: 'q#2', cron: '@monthly' },
    ]);
  });
});

describe('a bad schedule', () => {
  it.each([
    ['61 * * * *', {}, /\.cron .*minute/],
    ...[
      '*/90 * * * *',
      '*/45 * * * *',
      '*/90 * * * * *',
      '0 */36 * * *',
      '0 0 */30 * *',
      '0 0 1 */18 *',
      '0 0 * * */14',
      '0 0 * * mon-wed/3',
      '0-59/90 * * * *',
      '10-20/30 * * * *',
      '1,45/20 * * * *',
    ].map((cron) => [cron, {}, /does not fire every .* Use the option every/]),
    ['@every 5 from 0', {}, /no cron expression/],
    [YEARLY, { every: '1h' }, /either a cron expression/],
    [undefined, {}, /either a cron expression/],
    [undefined, { every: 5 }, /\.every /],
    [undefined, { every: '1d', timeZone: 'Europe/Paris' }, /has a timeZone/],
    [YEARLY, { startAt: '2040-02-01T00:00:00Z', endAt: '2040-03-01T00:00:00Z' }, /no tick between/],
    [YEARLY, { endAt: '2040-03-01' }, /\.endAt /],
    [YEARLY, { limit: 0 }, /\.limit /],
    ['* * * *', {}, /\.cron /],
    ['0 0 0 1 1 * 2040', {}, /\.cron /],
    ['0 0 30 2 *', {}, /\.cron .*never/],
    ['2040-01-01T00:00:00', {}, /\.cron .*runAt/],
    [YEARLY, { timeZone: 'Europe/Pariss' }, /\.timeZone .*Pariss/],
    [YEARLY, { timezone: 'UTC' }, /Did you mean "timeZone"/],
    [YEARLY, { missed: 'some' }, /\.missed /],
    [YEARLY, { payload: 'x'.repeat(70_000) }, /\.payload /],
  ])('is refused where it is declared: %s, case %#', async (cron, options, message) => {
    expect(() => JobSchedule(cron, options as never)).toThrow(message);
    const withoutDatabase = new ScheduleService(undefined as never);
    const definition = { queue: 'q', cron, ...options };
    await expect(withoutDatabase.upsert('s', definition as never)).rejects.toThrow(message);
  });

  it.each([
    '*/60 * * * *',
    '*/7 * * * *',
    '5/20 */24 * * *',
    '10-50/40 0-23/5 */2 feb/4 mon-sun/2',
  ])('is not one whose steps hold: %s', (cron) => expect(() => JobSchedule(cron)).not.toThrow());

  it('fails the boot without a handler, with a taken name, or with a payload of the wrong shape', async () => {
    @Injectable()
    class Lonely {
      @JobSchedule(YEARLY)
      run() {}
    }
    await expect(startPod({ providers: [Lonely] })).rejects.toThrow(
      /Lonely\.run needs exactly one/,
    );
    const twice = scheduled('q', [YEARLY, { name: 'n' }], [YEARLY, { name: 'n' }]);
    await expect(startPod({ providers: [twice] })).rejects.toThrow(/Two schedules are named "n"/);
    const validate = () => ({ issues: [{ message: 'no tenant' }] });
    const strict = defineQueue('q', {
      schema: { '~standard': { version: 1, vendor: 'test', validate } },
    });
    await expect(startPod({ providers: [scheduled(strict, [YEARLY])] })).rejects.toMatchObject({
      code: 'INVALID_PAYLOAD',
    });
  });
});
