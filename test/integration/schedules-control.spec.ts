import { Test } from '@nestjs/testing';
import { type Job, JobHandler, JobSchedule, PgQueueModule, ScheduleService } from 'nestjs-pg-queue';
import { PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { cliFor } from './cli-harness.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start, jobs } = await jobsHarness();
const YEARLY = '0 0 1 1 *';

class Reports {
  @JobHandler('report')
  @JobSchedule(YEARLY, { payload: 'p', overlap: 'skip', meta: { by: 'code' } })
  build(job: Job) {
    return [job.payload, job.meta];
  }
}

async function pod(options?) {
  const app = await start(options);
  const schedules = app.app.get(ScheduleService);
  return { ...app, schedules, listed: async (queue) => (await schedules.list({ queue }))[0] };
}

/** Stands in for years in which nothing ran, and waits until their ticks are dealt with. */
async function passYears(name: string, years: number) {
  await db.query(
    `with moved as (update pgqueue.schedule set due_at = due_at - $2 * interval '1 year' where name = $1)
     select pg_notify('pgqueue:schedule', '')`,
    [name, years],
  );
  const due = 'select from pgqueue.schedule where name = $1 and due_at <= now()';
  await until(async () => (await db.query(due, [name])).length === 0);
}

test("overlap: 'skip' gives a tick no job until the last one has ended", async () => {
  const { schedules, listed, queue } = await pod();
  await schedules.upsert('skip', { queue: 'skip', cron: YEARLY, missed: 'all', overlap: 'skip' });
  await passYears('skip', 3);
  const [first, ...others] = await jobs('skip');
  const { lastRunAt, overlap } = await listed('skip');
  expect([others, overlap, lastRunAt.toISOString()]).toEqual([[], 'skip', first.meta.tick]);

  await passYears('skip', 1);
  expect(await jobs('skip')).toHaveLength(1);
  expect(await listed('skip')).toMatchObject({ lastRunAt });
  expect(await schedules.runNow('skip')).toEqual({ id: first.id, duplicate: true });

  await start({ providers: [handler('skip', () => 1)] });
  await queue.result(first.id);
  await passYears('skip', 1);
  expect(await jobs('skip')).toHaveLength(2);
});

test('a pause outlasts an upsert, and its ticks get no jobs afterwards', async () => {
  const { schedules, listed } = await pod();
  const each = (queue) => ({ queue, cron: '* * * * * *', missed: 'all' });
  await schedules.upsert('paused', { queue: 'paused', cron: YEARLY });
  expect([await schedules.pause('paused'), await schedules.pause('paused')]).toEqual([true, false]);
  await schedules.upsert('paused', each('paused'));
  await schedules.upsert('clock', each('clock'));
  await until(async () => (await jobs('clock')).length >= 2);
  expect(await jobs('paused')).toEqual([]);
  expect(await listed('paused')).toMatchObject({ paused: true, nextRunAt: null });

  const [{ now }] = await db.query('select now()');
  expect(await schedules.resume('paused')).toBe(true);
  expect(await schedules.resume('paused')).toBe(false);
  const { meta } = await until(async () => (await jobs('paused'))[0]);
  expect(Date.parse(meta.tick)).toBeGreaterThanOrEqual(now.getTime());
  await Promise.all(['paused', 'clock'].map((name) => schedules.remove(name)));
});

test("a decorator's schedule can be paused at once, stays so over a restart, and runs now", async () => {
  const first = await pod({ providers: [Reports] });
  await first.schedules.pause('report');
  await first.close();
  const { schedules, listed, queue } = await pod({ providers: [Reports] });
  const { id } = await schedules.runNow('report');
  const tick = expect.stringMatching(/^\d{4}-.*\.\d{3}Z$/);
  expect(await queue.result(id)).toEqual(['p', { by: 'code', schedule: 'report', tick }]);
  expect(await listed('report')).toMatchObject({ paused: true, lastRunAt: null });
});

test('the calls join a transaction, and refuse an unknown name', async () => {
  const { schedules, listed, dataSource } = await pod();
  await schedules.upsert('joined', { queue: 'joined', cron: YEARLY });
  const undone = dataSource.transaction(async (manager) => {
    for (const call of ['pause', 'resume', 'runNow']) {
      const unknown = schedules[call]('nope', { manager });
      await expect(unknown).rejects.toMatchObject(refusal('INVALID_NAME', /no schedule named/));
    }
    await schedules.pause('joined', { manager });
    await schedules.runNow('joined', { manager });
    throw new Error('undo');
  });
  await expect(undone).rejects.toThrow('undo');
  expect([(await listed('joined')).paused, await jobs('joined')]).toEqual([false, []]);
});

test('the command line lists, pauses, runs and resumes', async () => {
  const cli = cliFor(db.directUrl);
  await (await pod()).schedules.upsert('cli', { queue: 'cli', cron: YEARLY, tags: ['user:7'] });
  expect(await cli.json('schedule', 'pause', 'cli')).toEqual({ name: 'cli', changed: true });
  expect((await cli.run('schedules', 'cli')).stdout).toMatch(
    /cli +cli +0 0 1 1 \* +UTC +- +paused/,
  );
  const { id } = await cli.json('schedule', 'run', 'cli');
  expect(await cli.json('job', id)).toMatchObject({ queue: 'cli', tags: ['user:7'] });
  expect(await cli.json('schedule', 'resume', 'cli')).toMatchObject({ changed: true });
});

test('the test helpers follow them', async () => {
  const app = await Test.createTestingModule({
    imports: [PgQueueModule.forRoot(), PgQueueTestingModule.forRoot()],
    providers: [Reports],
  }).compile();
  const [schedules, tester] = [app.get(ScheduleService), app.get(QueueTester)];
  const jobsIn = async (time) => (await tester.advance(time), (await tester.runJobs()).length);
  try {
    expect(await jobsIn('1100d')).toBe(1);
    expect(await schedules.pause('report')).toBe(true);
    expect(await jobsIn('400d')).toBe(0);
    const { id } = await schedules.runNow('report');
    expect(await tester.runJobs()).toMatchObject([{ id, result: ['p', { schedule: 'report' }] }]);
    expect(await schedules.resume('report')).toBe(true);
    expect(await jobsIn('400d')).toBe(1);

    await schedules.upsert('made', { queue: 'made', cron: YEARLY });
    await schedules.pause('made');
    await tester.advance('400d');
    expect(await tester.enqueued('made')).toEqual([]);
  } finally {
    await app.close();
  }
});
