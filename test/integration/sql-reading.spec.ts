import { QueueAdmin } from 'nestjs-pg-queue';
import { PoolExecutor, QueueDatabase } from '@pg-queue/queue';
import { createDatabase, openPool, gate, session, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

// No app is running unless a test starts one.
const db = await createDatabase();
await (await startApp(db)).close();
const pool = openPool(db.url, 6);
const admin = new QueueAdmin(new QueueDatabase(new PoolExecutor(() => pool), 'pgqueue'));

const sql = async (text: string, ...values: unknown[]) => (await pool.query(text, values)).rows;
const enqueue = async (queue: string, payload: unknown, options = {}): Promise<string> =>
  (await sql('select pgqueue.enqueue($1, $2, $3) id', queue, JSON.stringify(payload), options))[0]
    .id;
const read = (queue: string, max = 10, visibility = '5m') =>
  sql('select * from pgqueue.read_jobs($1, $2, $3)', queue, visibility, max);
const readPayloads = async (queue: string, max = 10) =>
  (await read(queue, max)).map((job) => job.payload);
const complete = (job: any) => sql('select pgqueue.complete_job($1)', job.receipt);
const extend = (job: any, by: string) => sql('select pgqueue.extend_job($1, $2)', job.receipt, by);
const lapse = (job: any) =>
  until(
    async () => (await sql('select now() > $1 as over', new Date(+job.expires_at + 1)))[0].over,
  );
const LOST = { code: '55000', detail: 'JOB_LOST' };

test('a job that is read is hidden from others, and its receipt completes it once', async () => {
  const payload = { text: '\0 \ud83d' };
  const id = await enqueue('plain', payload, { group: 'acme', meta: { trace: 't' } });
  const [job] = await read('plain');
  expect(job).toMatchObject({ id, payload, attempt: 1, max_attempts: 20, group: 'acme' });
  expect(job.meta).toEqual({ trace: 't' });
  expect(await read('plain')).toEqual([]);
  expect(await admin.stats('plain')).toMatchObject({ running: 1, ready: 0, served: false });
  expect(await sql('table pgqueue.process')).toEqual([]);

  await sql('select pgqueue.complete_job($1, $2)', job.receipt, '{"sent": true}');
  expect(await admin.getJob(id)).toMatchObject({ state: 'completed', result: { sent: true } });
  await expect(complete(job)).rejects.toMatchObject(LOST);
  expect(await sql('select from pgqueue.claim union all select from pgqueue.receipt')).toEqual([]);
});

test('a list from several reads is completed whole or not at all', async () => {
  await sql(`select pgqueue.enqueue('listed', to_json(n)) from generate_series(1, 251) n`);
  const [[cancelled], jobs] = [await read('listed', 1), await read('listed', 1000)];
  expect(jobs.map((job) => job.payload)).toEqual(Array.from({ length: 250 }, (_, i) => i + 2));
  const completeAll = (list: any[]) =>
    sql(
      'select pgqueue.complete_jobs($1)',
      list.map((job) => job.receipt),
    );
  await admin.cancel(cancelled.id);
  await expect(completeAll([...jobs, cancelled])).rejects.toMatchObject({
    detail: 'JOB_CANCELLED',
  });
  await expect(completeAll([...jobs, jobs[0]])).rejects.toMatchObject(LOST);
  await expect(completeAll([...jobs, { receipt: null }])).rejects.toMatchObject(LOST);
  await sql(`select pgqueue.complete_jobs(null), pgqueue.complete_jobs('{}')`);
  expect(await admin.stats('listed')).toMatchObject({ running: 250 });

  await completeAll(jobs);
  await sql(`select pgqueue.fail_job($1, 'stopped')`, cancelled.receipt);
  expect(
    await sql(`select from pgqueue.jobs where queue = 'listed' and state = 'completed'`),
  ).toHaveLength(250);
  expect(await sql(`select from pgqueue.claim where queue = 'listed'`)).toEqual([]);
});

test('jobs of one read are completed side by side, and maintenance deletes their claim', async () => {
  for (const payload of [1, 2]) await enqueue('parallel', payload);
  const [first, second] = await read('parallel');
  const open = await session(
    db.directUrl,
    `begin; select pgqueue.complete_job('${first.receipt}')`,
  );
  await complete(second);
  await open.client.query('commit');
  expect(await admin.stats('parallel')).toMatchObject({ running: 0 });
  await sql('select pgqueue.expire_all_receipts()');
  expect(await sql(`select from pgqueue.claim where queue = 'parallel'`)).toEqual([]);
});

test('a read of a queue that is empty, paused or has nothing due writes nothing', async () => {
  await enqueue('later', 1, { delay: '1h' });
  await enqueue('later', 2, { delay: '1h', group: 'acme' });
  await enqueue('halted', 1);
  await admin.pause('halted');
  for (const queue of ['empty', 'later', 'halted']) {
    const wrote = `select count(*)::int as jobs, pg_current_xact_id_if_assigned() as xid
      from pgqueue.read_jobs($1)`;
    expect(await sql(wrote, queue)).toEqual([{ jobs: 0, xid: null }]);
  }
});

test('a due job is read although a more urgent one is not yet due', async () => {
  await enqueue('behind', 'urgent', { delay: '1h', priority: -1 });
  await enqueue('behind', 'due');
  expect(await readPayloads('behind')).toEqual(['due']);
});

test('timeouts return a job with no app running, never as a suspect, until it is dead', async () => {
  const id = await enqueue('lapsing', 1, { maxAttempts: 4 });
  let previous;
  for (const attempt of [1, 2, 3, 4]) {
    const [job] = await read('lapsing', 10, '1 ms');
    expect(job).toMatchObject({ id, attempt });
    await lapse(job);
    await expect(complete(job)).rejects.toMatchObject(LOST);
    await expect(extend(previous ?? job, '1m')).rejects.toMatchObject(LOST);
    expect(await sql('select gate, crashes from pgqueue.job where id = $1', id)).toEqual([
      { gate: null, crashes: null },
    ]);
    previous = job;
  }
  expect(await read('lapsing')).toEqual([]);
  const { state, errors } = await admin.getJob(id);
  expect([state, ...errors.map(({ code }) => code)]).toEqual([
    'dead',
    ...Array(4).fill('JOB_TIMEOUT'),
  ]);
});

test('each job of a read has a timeout of its own', async () => {
  for (const payload of ['kept', 'dropped']) await enqueue('extending', payload);
  const rows = await sql(`
    select *, case when payload::text = '"kept"' then pgqueue.extend_job(receipt, '1h') end
    from pgqueue.read_jobs('extending', '1.5 s', 2)`);
  await lapse(rows[1]);
  expect(await readPayloads('extending')).toEqual(['dropped']);
  await complete(rows[0]);
});

test('a failed job is retried after a backoff or a given wait, or is dead at once', async () => {
  for (const payload of [1, 2, 3]) await enqueue('failing', payload);
  const jobs = await read('failing');
  const [{ before }] = await sql(
    `select now() as before, pgqueue.fail_job($1, 'busy')`,
    jobs[0].receipt,
  );
  await sql(`select pgqueue.fail_job($1, 'later', retry_in => '1h')`, jobs[1].receipt);
  await sql(`select pgqueue.fail_job($1, 'never', permanent => true)`, jobs[2].receipt);
  const [first, second, third] = await Promise.all(jobs.map(({ id }) => admin.getJob(id)));
  expect(+first.runAt - +before).toBeGreaterThanOrEqual(999);
  expect(+second.runAt - +second.errors[0].at).toBeCloseTo(3_600_000, -1);
  expect(third).toMatchObject({ state: 'dead', errors: [{ message: 'never', attempt: 1 }] });
  expect(await until(async () => (await read('failing'))[0])).toMatchObject({
    payload: 1,
    attempt: 2,
  });
});

test('priorities, delays and ordering keys hold', async () => {
  await enqueue('ordered', 'a1', { orderingKey: 'a' });
  await enqueue('ordered', 'a2', { orderingKey: 'a' });
  await enqueue('ordered', 'later', { delay: '1h' });
  await enqueue('ordered', 'urgent', { priority: -1 });
  const jobs = await read('ordered');
  expect(jobs.map((job) => job.payload)).toEqual(['urgent', 'a1']);
  expect(await read('ordered')).toEqual([]);
  await complete(jobs[1]);
  expect(await readPayloads('ordered')).toEqual(['a2']);
});

test('groups take turns from one read to the next', async () => {
  for (const group of 'aabbcc') await enqueue('fair', group, { group });
  const served = [];
  for (let reads = 0; reads < 6; reads++) served.push(...(await readPayloads('fair', 1)));
  expect(served.join('')).toBe('abcabc');
});

test('a read that goes on from an earlier turn takes every job, after the groups too', async () => {
  for (const group of 'aabb') await enqueue('drained', group, { group });
  for (const payload of 'xyz') await enqueue('drained', payload);
  expect(await readPayloads('drained', 1)).toEqual(['x']);
  expect((await readPayloads('drained')).sort().join('')).toBe('aabbyz');
});

test('pauses, concurrency limits and rate limits hold, among readers at once', async () => {
  await sql(`select pgqueue.enqueue('limited', to_json(n)) from generate_series(1, 20) n`);
  await admin.pause('limited');
  expect(await read('limited')).toEqual([]);
  await admin.setLimits('limited', { globalConcurrency: 3, rateLimit: { max: 5, per: '1h' } });
  await admin.resume('limited');

  const rush = async () => (await Promise.all([1, 2, 3, 4].map(() => read('limited', 2)))).flat();
  const jobs = await rush();
  expect(jobs).toHaveLength(3);
  await Promise.all(jobs.map(complete));
  expect(await rush()).toHaveLength(2);
});

test('a cancelled job refuses to be extended or completed', async () => {
  const id = await enqueue('cancelling', 1);
  const [job] = await read('cancelling');
  await admin.cancel(id);
  await expect(extend(job, '1m')).rejects.toMatchObject({ detail: 'JOB_CANCELLED' });
  await expect(complete(job)).rejects.toMatchObject({ detail: 'JOB_CANCELLED' });
  await sql(`select pgqueue.fail_job($1, 'stopped')`, job.receipt);
  expect(await admin.getJob(id)).toMatchObject({ state: 'cancelled', endedAt: expect.anything() });
});

test('a job that has crashed workers is read alone', async () => {
  for (const payload of [1, 2]) await enqueue('crashy', payload);
  await sql(
    `update pgqueue.job set gate = 'suspect', crashes = 2 where id = $1`,
    await enqueue('crashy', 3),
  );
  expect([await readPayloads('crashy'), await readPayloads('crashy')]).toEqual([[3], [1, 2]]);
});

test.each([
  [`select pgqueue.read_jobs('q', '0 s')`, /visibility must be from 1 ms/],
  [`select pgqueue.read_jobs('q', null)`, /visibility must be/],
  [`select pgqueue.read_jobs('q', max_jobs => 1001)`, /max_jobs must be a whole number from 1/],
  [`select pgqueue.read_jobs(null)`, /A queue name must be/],
  [`select pgqueue.complete_job(null)`, /receipt is unknown/],
  [`set transaction isolation level repeatable read; select pgqueue.read_jobs('q')`, /READ COMM/],
])('%s is refused', (statement, message) => expect(db.query(statement)).rejects.toThrow(message));

test("readers and an app's workers share a queue, and each job goes to one of them", async () => {
  const seen: number[] = [];
  const readersBegan = gate();
  const work = (job: any) => readersBegan.then(() => void seen.push(job.payload));
  const { close } = await startApp(db, {
    providers: [handler('shared', work, { maxAttempts: 7 })],
  });
  await sql(`select pgqueue.enqueue('shared', to_json(n)) from generate_series(1, 300) n`);
  await until(async () => (await admin.stats('shared')).running);
  const reader = async () => {
    for (let jobs; (jobs = await read('shared', 5)).length > 0; readersBegan.open()) {
      expect(jobs[0].max_attempts).toBe(7);
      for (const job of jobs) await complete(job).then(() => seen.push(job.payload));
    }
  };
  await Promise.all([reader(), reader()]);
  await until(() => seen.length >= 300);
  await close();
  expect(seen.sort((a, b) => a - b)).toEqual(Array.from({ length: 300 }, (_, i) => i + 1));
});

test("an app's workers get the job of a reader that never came back", async () => {
  const id = await enqueue('abandoned', 1);
  await read('abandoned', 1, '1 s');
  const { queue } = await startApp(db, {
    providers: [handler('abandoned', (job: any) => job.attempt)],
  });
  expect(await queue.result(id, { timeout: '30s' })).toBe(2);
});
