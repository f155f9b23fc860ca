import { defineQueue, QueueAdmin } from 'nestjs-pg-queue';
import { z } from 'zod';
import { gate, times, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start, jobs: rowsOf } = await jobsHarness();
await db.query(
  'create table ledger (queue text, n integer, unique (queue, n) deferrable initially deferred)',
);
const write = (manager, jobs) =>
  manager.query('insert into ledger select $1, unnest($2::integer[])', [
    jobs[0].queue,
    jobs.map((job) => job.payload),
  ]);
const ledgerOf = async (queue) =>
  (await db.query('select n from ledger where queue = $1 order by n', [queue])).map(({ n }) => n);

/** Runs the jobs 0 to 3 as one batch. */
async function startBatch(name, work, options = {}, appOptions = {}) {
  const all = { batch: { size: 4 }, concurrency: 1, maxAttempts: 2, backoff: () => 0, ...options };
  const app = await start({ ...appOptions, providers: [handler(name, work, all)] });
  await app.queue.enqueueMany(
    name,
    times(4, (payload) => ({ payload })),
  );
  return app;
}

/** The queue's jobs, once they are in these states. */
const inStates = (queue, ...states) =>
  until(async () => {
    const rows = await rowsOf(queue);
    return rows.map(({ state }) => state).join() === states.join() && rows;
  });
const four = (state) => times(4, () => state);

test.each(['READ COMMITTED', 'REPEATABLE READ'])(
  'commits the writes with every completion, result and progress at %s',
  async (isolationLevel) => {
    const work = (jobs, batch) =>
      batch.completeWith(async (manager) => {
        await write(manager, jobs);
        jobs[1].progress('half');
        return jobs.map((job) => `\0${job.payload}`);
      });
    await startBatch(isolationLevel, work, {}, { typeorm: { isolationLevel } });
    const rows = await inStates(isolationLevel, ...four('completed'));
    expect(rows.map(({ result }) => result)).toEqual(times(4, (n) => `\0${n}`));
    expect(rows[1].progress).toBe('half');
    expect(await ledgerOf(isolationLevel)).toEqual([0, 1, 2, 3]);
  },
);

test('leaves out the jobs that are failed or snoozed, before it or inside it', async () => {
  const work = (jobs, batch) => {
    jobs[0].fail(new Error('declined'));
    return batch.completeWith(async (manager) => {
      jobs[2].snooze('1h');
      await write(manager, [jobs[1], jobs[3]]);
    });
  };
  await startBatch('marked', work, { maxAttempts: 1 });
  await inStates('marked', 'dead', 'completed', 'scheduled', 'completed');
  expect(await ledgerOf('marked')).toEqual([1, 3]);
});

test('gives results to the jobs that passed their schema', async () => {
  const queue = defineQueue('checked', { schema: z.int().min(1) });
  const work = (jobs, batch) => batch.completeWith(() => jobs.map((job) => -job.payload));
  const app = await start({
    providers: [handler(queue, work, { batch: { size: 3 }, maxAttempts: 1 })],
  });
  await db.query(`select pgqueue.enqueue('checked', to_json(n)) from generate_series(0, 2) n`);
  const rows = await inStates('checked', 'dead', 'completed', 'completed');
  expect(rows.map(({ result }) => result)).toEqual([null, -1, -2]);
  await app.close();
});

test('a rollback fails every job, even if the handler catches the error', async () => {
  const work = (jobs, batch) =>
    batch
      .completeWith(async (manager) => {
        await write(manager, jobs);
        if (jobs[0].attempt === 1) throw new Error('declined');
      })
      .catch(() => undefined);
  await startBatch('caught', work);
  const rows = await inStates('caught', ...four('completed'));
  expect(rows.map(({ errors }) => errors)).toMatchObject(four([{ message: 'declined' }]));
  expect(await ledgerOf('caught')).toEqual([0, 1, 2, 3]);
});

test("a commit that fails gives TypeORM's error and completes nothing", async () => {
  const work = (jobs, batch) => batch.completeWith((manager) => write(manager, [jobs[0], jobs[0]]));
  await startBatch('deferred', work, { maxAttempts: 1 });
  const [{ errors }] = await inStates('deferred', ...four('dead'));
  expect(errors).toMatchObject([{ name: 'QueryFailedError', code: '23505' }]);
  expect(await ledgerOf('deferred')).toEqual([]);
});

describe.each([
  [
    'the worker has heard of',
    (app, job) =>
      app.app
        .get(QueueAdmin)
        .cancel(job.id)
        .then(() => until(() => job.signal.aborted)),
  ],
  [
    'only the database knows',
    (_, job) => db.query('update pgqueue.job set cancelling = true where id = $1', [job.id]),
  ],
])('a cancellation that %s', (how, cancel) => {
  async function cancelFirst(name, maxAttempts) {
    const [started, cancelled] = [gate(), gate()];
    const work = (jobs, batch) =>
      batch.completeWith(async (manager) => {
        await write(manager, jobs);
        started.open(jobs[0]);
        await cancelled;
      });
    const app = await startBatch(name, work, { maxAttempts });
    cancelled.open(await cancel(app, await started));
  }

  test('rolls the batch back, and costs the other jobs no attempt', async () => {
    await cancelFirst(how, 2);
    const rows = await inStates(how, 'cancelled', 'completed', 'completed', 'completed');
    expect(rows[1]).toMatchObject({ attempt: 1, errors: [] });
    expect(await ledgerOf(how)).toEqual([1, 2, 3]);
  });

  test('does not start a job with one attempt again', async () => {
    await cancelFirst(`${how} once`, 1);
    await inStates(`${how} once`, 'cancelled', 'dead', 'dead', 'dead');
    expect(await ledgerOf(`${how} once`)).toEqual([]);
  });
});

test('refuses a second call, and the jobs stay completed', async () => {
  const refused = gate();
  const work = async (jobs, batch) => {
    await batch.completeWith((manager) => write(manager, jobs));
    const again = [batch, jobs[0]].map((owner) =>
      owner.completeWith(() => 1).catch((error) => error),
    );
    refused.open(await Promise.all(again));
  };
  await startBatch('twice', work);
  expect(await refused).toMatchObject(times(2, () => refusal('INVALID_STATE', /already called/)));
  await inStates('twice', ...four('completed'));
});
