import { QueueAdmin } from 'nestjs-pg-queue';
import { gate, session, startProxy, times, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { countCalls, jobsHarness } from './jobs-harness.js';

const { db, start, jobs, reaches } = await jobsHarness();
const JOBS = 20;

/** Starts jobs whose one step each, with the result `resultOf(n)`, all end when `go` opens. */
async function startSteps(name, { resultOf = (n): unknown => n, ...options } = {}) {
  const go = gate();
  let running = 0;
  const work = (job) => job.step('only', () => (running++, go.then(() => resultOf(job.payload))));
  const providers = [handler(name, work, { concurrency: JOBS, maxAttempts: 1 })];
  const app = await start({ ...options, providers });
  const enqueued = await app.queue.enqueueMany(
    name,
    times(JOBS, (payload) => ({ payload })),
  );
  await until(() => running === JOBS);
  const ids = enqueued.map(({ id }) => id);
  const resultsOf = (some) => Promise.all(some.map((id) => app.queue.result(id)));
  const completed = () =>
    until(async () => {
      const done = (await jobs(name)).filter(({ state }) => state === 'completed');
      return done.length >= JOBS - 1 && done.map(({ result }) => result);
    });
  return { ...app, go, ids, resultsOf, completed };
}

const ALL = times(JOBS, (n) => n);

test('steps that end together share one statement', async () => {
  const { go, ids } = await startSteps('together');
  const appends = countCalls('append_steps');
  go.open();
  for (const id of ids) await reaches(id, 'completed');
  expect(appends()).toBe(1);
  const stored = await db.query(
    'select result from pgqueue.step where job_id = any ($1) order by job_id',
    [ids],
  );
  expect(stored.map(({ result }) => result)).toEqual(ALL);
});

test('a step whose job is locked waits alone', async () => {
  const { go, ids, completed } = await startSteps('locked');
  const lock = await session(
    db.directUrl,
    `begin; select from pgqueue.job where id = ${ids[0]} for update`,
  );
  go.open();
  expect(await completed()).toEqual(ALL.slice(1));
  await lock.end();
  await reaches(ids[0], 'completed');
});

test('a step whose row another transaction is inserting waits alone', async () => {
  const { go, ids, completed } = await startSteps('contended');
  const lock = await session(
    db.directUrl,
    `begin; insert into pgqueue.step (job_id, name) values (${ids[0]}, 'only')`,
  );
  go.open();
  expect(await completed()).toEqual(ALL.slice(1));
  await lock.end();
  await reaches(ids[0], 'completed');
});

test('a step that Postgres refuses fails alone', async () => {
  await db.query(`alter table pgqueue.step add check (result::text <> '"bad"')`);
  const { go, ids, completed } = await startSteps('refused', { resultOf: (n) => n || 'bad' });
  go.open();
  expect(await completed()).toEqual(ALL.slice(1));
  expect((await reaches(ids[0], 'dead')).errors).toMatchObject([{ code: 'DATABASE_ERROR' }]);
});

test.each([
  ['was cancelled', (app) => app.app.get(QueueAdmin).cancel(app.ids[0])],
  [
    'has another owner',
    (app) => db.query('update pgqueue.job set ticket = -1 where id = $1', [app.ids[0]]),
  ],
])('the step of a job that %s is not stored, and the others are', async (name, take) => {
  const app = await startSteps(name);
  await take(app);
  app.go.open();
  expect(await app.completed()).toEqual(ALL.slice(1));
  expect(await db.query('select from pgqueue.step where job_id = $1', [app.ids[0]])).toEqual([]);
  await db.query('delete from pgqueue.job where ticket = -1');
});

test('a lost reply costs no job an attempt', async () => {
  const proxy = await startProxy(db.directUrl);
  const { go, ids, resultsOf } = await startSteps('unheard', { typeorm: { url: proxy.url } });
  const dropped = proxy.dropReply(/append_steps/);
  go.open();
  await dropped;
  expect(await resultsOf(ids)).toEqual(ALL);
});
