import { Test } from '@nestjs/testing';
import { Job, PgQueueModule, QueueAdmin, QueueService } from 'nestjs-pg-queue';
import { createTestJob, PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { times } from '../support/times.js';
import { countCalls, jobsHarness } from './jobs-harness.js';

const { db, start, job: rowOf, reaches } = await jobsHarness();

async function startWith(queue, handle, options = {}, appOptions = {}) {
  const app = await start({ providers: [handler(queue, handle, options)], ...appOptions });
  const admin = app.app.get(QueueAdmin);
  const messages = async (id) => (await admin.getJob(id)).log.map(({ message }) => message);
  return { ...app, admin, messages };
}
const stored = async (id) =>
  (await db.query('select from pgqueue.job_log where job_id = $1', [id])).length;

test("a log holds each attempt's lines in order, whatever their text", async () => {
  const odd = 'nul \0 half \ud83d "quoted"\n';
  const { queue, admin } = await startWith(
    'lines',
    (job: Job) => {
      job.log(odd);
      job.log(`attempt ${job.attempt}`);
      if (job.attempt === 1) throw new Error('Again');
    },
    { backoff: () => 0 },
  );
  const { id } = await queue.enqueue('lines', null);
  await queue.result(id);
  const { log, tags } = await admin.getJob(id);
  expect(log.map(({ attempt, message }) => [attempt, message])).toEqual([
    [1, odd],
    [1, 'attempt 1'],
    [2, odd],
    [2, 'attempt 2'],
  ]);
  expect([log[0].at.getFullYear(), tags]).toEqual([new Date().getFullYear(), []]);
});

test('a running job shows its log, which keeps the latest 500 lines and cuts long ones', async () => {
  const { queue, messages } = await startWith('chatty', async (job: Job) => {
    times(600, (n) => job.log(`${n}`));
    await until(async () => (await stored(job.id)) === 500);
    job.log('x'.repeat(100_000));
  });
  const { id } = await queue.enqueue('chatty', null);
  await queue.result(id);
  const log = await messages(id);
  expect(log.slice(0, -1)).toEqual(times(499, (n) => `${n + 101}`));
  expect(log.at(-1)).toMatch(/^x{1990,2000}[^x]{0,3}$/);
});

test('jobs share their writes', async () => {
  const { queue } = await startWith('many', (job: Job) => job.log('one'), { concurrency: 100 });
  const writes = countCalls('save_log_lines');
  const all = await queue.enqueueMany(
    'many',
    times(200, (payload) => ({ payload })),
  );
  await Promise.all(all.map(({ id }) => queue.result(id)));
  const counted = await db.query('select from pgqueue.job_log where job_id = any ($1)', [
    all.map(({ id }) => id),
  ]);
  expect(counted).toHaveLength(200);
  expect(writes()).toBeLessThan(100);
});

test.each(['READ COMMITTED', 'SERIALIZABLE'])(
  'lines before, in and after completeWith are kept under %s, and fail nothing',
  async (isolationLevel) => {
    const name = isolationLevel.replace(' ', '-');
    const handle = async (job: Job) => {
      job.log('before');
      await job.completeWith(async (manager) => {
        job.log('in');
        await manager.query('select pg_sleep(0.25)');
      });
      job.log('after');
    };
    const typeorm = { isolationLevel };
    const { queue, messages } = await startWith(name, handle, { maxAttempts: 1 }, { typeorm });
    const { id } = await queue.enqueue(name, null);
    await queue.result(id);
    await until(async () => (await stored(id)) === 3);
    expect(await messages(id)).toEqual(['before', 'in', 'after']);
  },
);

test('a log goes with its job: when it is not kept, is pruned or is deleted', async () => {
  const { queue, admin } = await startWith('gone', (job: Job) => {
    job.log('personal');
    if (job.payload) throw new Error('Broken');
  });
  const unkept = await queue.enqueue('gone', false, { keepFor: 0 });
  await until(async () => !(await rowOf(unkept.id)));
  expect(await stored(unkept.id)).toBe(0);

  const dead = await queue.enqueue('gone', true, { maxAttempts: 1 });
  await reaches(dead.id, 'dead');
  expect(await stored(dead.id)).toBe(1);
  await admin.delete(dead.id);
  expect(await stored(dead.id)).toBe(0);

  const brief = await queue.enqueue('gone', false, { keepFor: 1 });
  await until(async () => {
    await db.query("select pgqueue.prune_archive(null, 'infinity')");
    return !(await rowOf(brief.id));
  });
  expect(await stored(brief.id)).toBe(0);
});

test('a job with a log is replaced in place, and its log still goes with it', async () => {
  const handle = (job: Job) => {
    if (!job.payload) return;
    job.log('old');
    return job.snooze('1h');
  };
  const { queue } = await startWith('replaced', handle, { keepFor: 0 });
  const unique = { key: 'k', replace: true };
  const { id } = await queue.enqueue('replaced', true, { unique });
  await reaches(id, 'scheduled');
  expect(await stored(id)).toBe(1);
  expect((await queue.enqueue('replaced', false, { unique })).id).toBe(id);
  await until(async () => !(await rowOf(id)));
  expect(await stored(id)).toBe(0);
});

test('the test helpers record a log, and refuse what is not text', async () => {
  const lone = createTestJob(null);
  lone.log('alone');
  expect(() => lone.log({} as never)).toThrow(/job\.log must be text/);
  expect(lone.recorded.log).toEqual(['alone']);

  const app = await Test.createTestingModule({
    imports: [PgQueueModule.forRoot(), PgQueueTestingModule.forRoot()],
    providers: [handler('tested', (job: Job) => job.log('in memory'))],
  }).compile();
  const { id } = await app.get(QueueService).enqueue('tested', null);
  await app.get(QueueTester).runJobs();
  const { log } = await app.get(QueueAdmin).getJob(id);
  await app.close();
  expect(log).toMatchObject([{ attempt: 1, message: 'in memory' }]);
});
