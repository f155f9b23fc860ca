import { type Job, PermanentError } from 'nestjs-pg-queue';
import { QueueEngine, QueueInsights } from '@pg-queue/queue';
import { recordHistory } from '../../packages/queue/src/operate/history/calls.js';
import { createDatabase, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

const db = await createDatabase();
const viewer = await startApp(db);
const { database } = viewer.app.get(QueueEngine);
const insights = new QueueInsights(database);

async function totals(options) {
  const { points } = await insights.history(options);
  const sum = (key) => points.reduce((total, point) => total + point[key], 0);
  return { completed: sum('completed'), retried: sum('retried'), dead: sum('dead') };
}

function record(queue: string, agoSeconds: number, values = {}) {
  const second = Math.floor(Date.now() / 1000 - agoSeconds);
  const zeros = { completed: 0, retried: 0, dead: 0, waitMs: 0, longestWaitMs: 0, runMs: 0 };
  const tally = { queue, second, attempts: 1, ...zeros, ...values };
  return database.call(recordHistory, { tallies: JSON.stringify([tally]) });
}

test('counts each outcome once over two processes, although no job is kept', async () => {
  const work = (job: Job<string>) => {
    if (job.payload === 'die') throw new PermanentError('no');
    if (job.payload === 'flaky' && job.attempt === 1) throw new Error('once');
  };
  const options = { keepFor: 0, backoff: () => 0 };
  const start = () => startApp(db, { providers: [handler('counted', work, options)] });
  const workers = [await start(), await start()];
  const payloads = [...Array(300).fill('ok'), 'flaky', 'flaky', 'die'];
  await viewer.queue.enqueueMany(
    'counted',
    payloads.map((payload) => ({ payload })),
  );
  await until(async () => (await db.query('TABLE pgqueue.job')).length === 0);
  await Promise.all(workers.map((worker) => worker.close()));

  for (const range of ['10m', '1h', '6h', '24h']) {
    expect(await totals({ queue: 'counted', range })).toEqual({
      completed: 302,
      retried: 2,
      dead: 1,
    });
  }
  expect(await totals({})).toEqual({ completed: 302, retried: 2, dead: 1 });
  expect(await totals({ queue: 'other' })).toEqual({ completed: 0, retried: 0, dead: 0 });
});

test('a running process stores its sums, with the wait since the job was due', async () => {
  const { id } = await viewer.queue.enqueue('late', 1);
  await db.query(`UPDATE pgqueue.job SET run_at = now() - interval '1 hour' WHERE id = $1`, [id]);
  await startApp(db, { providers: [handler('late', () => undefined)] });
  const point = await until(async () =>
    (await insights.history({ queue: 'late' })).points.find(({ completed }) => completed),
  );
  expect(Math.floor(point.meanWaitMs / 60_000)).toBe(60);
  expect(point.longestWaitMs).toBe(point.meanWaitMs);
});

test('keeps a day, and prunes what is older', async () => {
  await record('old', 23 * 3600, { completed: 5 });
  await record('old', 26 * 3600, { completed: 7 });
  expect((await totals({ queue: 'old', range: '24h' })).completed).toBe(5);
  expect((await totals({ queue: 'old', range: '6h' })).completed).toBe(0);
  expect(await db.query(`SELECT seconds FROM pgqueue.history WHERE queue = 'old'`)).toEqual([
    { seconds: 60 },
  ]);
});

test('activity has thirty spans for each queue that worked in the last five minutes', async () => {
  await record('recent', 60, { completed: 4, retried: 2, dead: 1 });
  await record('earlier', 400, { completed: 4 });
  const all = await insights.activity();
  const recent = all.find(({ queue }) => queue === 'recent');
  expect(recent.completed).toHaveLength(30);
  expect([24, 25, 26]).toContain(recent.completed.indexOf(4));
  expect(recent.failed).toBe(3);
  expect(all.map(({ queue }) => queue)).not.toContain('earlier');
});
