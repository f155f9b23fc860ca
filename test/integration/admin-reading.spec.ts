import { once } from 'node:events';
import { type Job, type ListOptions, PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase } from '../support/index.js';
import { handler, jobReaches, startApp } from '../support/nest-app.js';

const db = await createDatabase();
const { app, queue } = await startApp(db, {
  providers: [
    handler('mixed', async (job: Job<string>) => {
      if (job.payload === 'die') throw new PermanentError('Card Declined');
      if (job.payload === 'hang') await once(job.signal, 'abort');
      job.progress(50);
      return job.step('charge', () => 'paid\0');
    }),
  ],
  shutdownTimeout: 10,
});
const admin = app.get(QueueAdmin);

async function allIds(options: ListOptions) {
  const ids: string[] = [];
  let cursor: string | null = null;
  do {
    const page = await admin.listJobs({ ...options, cursor });
    ids.push(...page.jobs.map((job) => job.id));
    cursor = page.cursor;
  } while (cursor);
  return ids;
}

describe('a queue with jobs in every state', () => {
  const ids: Record<string, string> = {};

  beforeAll(async () => {
    const add = async (name: string, payload: string, options = {}) =>
      (ids[name] = (await queue.enqueue('mixed', payload, options)).id);
    await jobReaches(
      admin,
      await add('done', 'ok', { group: 'a', meta: { request: 'R-17' } }),
      'completed',
    );
    await jobReaches(admin, await add('dead', 'die'), 'dead');
    await jobReaches(admin, await add('head', 'hang', { orderingKey: 'k' }), 'running');
    await admin.pause('mixed');
    await add('behind', 'ok', { orderingKey: 'k' });
    await admin.cancel(await add('cancelled', 'ok'));
    for (const priority of [-3, 0, 7]) {
      for (const group of [undefined, 'a', 'b']) {
        for (const delay of [0, 0, '1h']) await add('last', 'ok', { priority, group, delay });
      }
    }
  });

  it('is counted alike by stats, queues and the view', async () => {
    const counts = { ready: 18, scheduled: 9, blocked: 1, running: 1, dead: 1 };
    const stats = await admin.stats('mixed');
    expect(stats).toMatchObject({ ...counts, paused: true, served: true, exact: true });
    expect(stats.lagMs).toBeGreaterThan(0);
    expect(await admin.queues()).toMatchObject([{ queue: 'mixed', ...counts }]);
    expect(await db.query('select queue, ready::int, dead::int from pgqueue.queue_stats')).toEqual([
      { queue: 'mixed', ready: 18, dead: 1 },
    ]);
  });

  it('lists just what the jobs view holds, for each filter and page size', async () => {
    const rows = await db.query('select id::text, state, "group" from pgqueue.jobs');
    const states = ['ready', 'scheduled', 'blocked', 'running', 'completed', 'dead', 'cancelled'];
    for (const state of [undefined, ...states] as ListOptions['state'][]) {
      for (const group of [undefined, 'a', 'b']) {
        const expected = rows
          .filter((row) => (!state || row.state === state) && (!group || row.group === group))
          .map((row) => row.id);
        for (const options of [{ queue: 'mixed', limit: 1 }, { limit: 4 }]) {
          expect((await allIds({ ...options, state, ...(group && { group }) })).sort()).toEqual(
            expected.sort(),
          );
        }
      }
    }
  });

  it('finds jobs by text and error, which stay plain text', async () => {
    expect(await allIds({ text: 'HANG' })).toEqual([ids.head]);
    expect(await allIds({ text: 'r-17' })).toEqual([ids.done]);
    expect(await allIds({ text: ids.last })).toEqual([ids.last]);
    expect(await allIds({ error: 'declined' })).toEqual([ids.dead]);
    expect(await allIds({ exactError: 'Card Declined' })).toEqual([ids.dead]);
    expect(await allIds({ exactError: 'Card' })).toEqual([]);
    expect(await allIds({ text: '%' })).toEqual([]);
  });

  it('describes each job', async () => {
    expect(await admin.getJob(ids.done!)).toMatchObject({
      queue: 'mixed',
      payload: 'ok',
      attempt: 1,
      group: 'a',
      meta: { request: 'R-17' },
      result: 'paid\0',
      steps: [{ name: 'charge', result: 'paid\0', wakeAt: null }],
      errors: [],
      blockedBy: [],
    });
    const dead = (await admin.getJob(ids.dead!))!;
    expect(dead.errors).toMatchObject([{ attempt: 1, message: 'Card Declined' }]);
    const times = [dead.createdAt, dead.startedAt!, dead.errors[0]!.at, dead.endedAt!];
    expect(times.map((time) => time.getTime())).toEqual(times.map(Number).sort());
    expect((await admin.getJob(ids.behind!))?.blockedBy).toEqual([
      { reason: 'orderingKey', id: ids.head, queue: 'mixed', state: 'running' },
    ]);
  });
});

it('gives zeros for an unused queue, and null for what is no job', async () => {
  expect(await admin.stats('unused')).toMatchObject({ ready: 0, lagMs: 0, served: false });
  for (const id of ['999999', 'abc', '', '-1', '9'.repeat(30)]) {
    expect(await admin.getJob(id)).toBeNull();
  }
});

it('estimates a large count, and keeps the small ones beside it exact', async () => {
  await queue.enqueueMany(
    'large',
    Array.from({ length: 50_003 }, (_, n) =>
      n < 3 ? { payload: n } : { payload: n, delay: '1h' },
    ),
  );
  const stats = await admin.stats('large');
  expect(stats).toMatchObject({ ready: 3, exact: false });
  expect(Math.abs(stats.scheduled - 50_000)).toBeLessThan(5000);
  expect(await allIds({ queue: 'large', text: '49999' })).toHaveLength(2);
});

it.each([2000, 2001, 20_000, 20_001])('counts %i jobs exactly up to 20,000', async (length) => {
  await queue.enqueueMany(
    `of ${length}`,
    Array.from({ length }, (_, payload) => ({ payload })),
  );
  const { ready, exact } = await admin.stats(`of ${length}`);
  expect([Math.min(ready, 20_001), exact]).toEqual([length, length <= 20_000]);
});

it('pages through jobs that are due in the year 9999', async () => {
  const jobs = [1, 1, 2, 2, 3, 3].map((ms) => ({
    payload: ms,
    runAt: `9999-01-01T00:00:00.00${ms}Z`,
  }));
  const ids = (await queue.enqueueMany('parked', jobs)).map((job) => job.id);
  expect(await allIds({ queue: 'parked', limit: 1 })).toEqual(ids);
});

it('ends a page early when its payloads are large, and keeps NUL', async () => {
  const payload = `\0\ud83d${'x'.repeat(1_200_000)}`;
  await queue.enqueueMany('heavy', Array(5).fill({ payload }));
  const { jobs } = await admin.listJobs({ queue: 'heavy' });
  expect(jobs.map((job) => job.payload === payload)).toEqual([true, true]);
  expect(await allIds({ queue: 'heavy', text: 'xx' })).toHaveLength(5);
});

it.each([
  [{ state: 'failed' }, /listJobs\.state/],
  [{ limit: 0 }, /listJobs\.limit/],
  [{ cursor: 'nonsense' }, /listJobs\.cursor/],
  [{ text: 'a\0' }, /listJobs\.text/],
  [{ queu: 'x' }, /Did you mean "queue"/],
])('refuses to list with %j', async (options, message) => {
  await expect(admin.listJobs(options as never)).rejects.toThrow(message);
});
