import { type Job, PermanentError } from 'nestjs-pg-queue';
import { session, times, until } from '../support/index.js';
import { jobReaches } from '../support/nest-app.js';
import { begin, startFleet } from './flow-control-harness.js';

const { db, client, admin, runs, work, states, drained } = await startFleet({
  debounced: { backoff: { type: 'fixed', delay: '1h' } },
  line: {},
  revived: {},
  unblocked: {},
  follower: {},
  watched: {},
});
const { queue } = client;
const fail = () => Promise.reject(new Error('again'));
const die = () => Promise.reject(new PermanentError('no'));
const count = async (sql) => (await db.query(`select from pgqueue.${sql}`)).length;

test('a child that is locked on a full worker is cancelled with its parent', async () => {
  let child: Job;
  let finish;
  const hold = (job) => new Promise((resolve) => ([child, finish] = [job, resolve]));
  await work('child', hold, { concurrency: 1, abortGrace: '1h' });
  await work('parent', (job: Job) => job.children('parts', [{ queue: 'child', payload: 1 }]));
  const { id } = await queue.enqueue('parent', null);
  await until(() => child);
  await jobReaches(admin, id, 'blocked');

  const lock = await session(
    db.directUrl,
    `begin; select from pgqueue.job where id = ${child.id} for update`,
  );
  await admin.cancel(id);
  await until(() => child.signal.aborted);
  await lock.end();
  finish('done');
  await until(async () => (await count(`job where queue = 'child'`)) === 0);
  expect(await states('child')).toEqual(['cancelled']);
});

test('a replaced job runs as the version of the handler that takes it next', async () => {
  const old = await work('versioned', fail, { backoff: { type: 'fixed', delay: '1h' } });
  const { id } = await queue.enqueue('versioned', 'old', { unique: 'k' });
  await jobReaches(admin, id, 'scheduled');
  await old.close();
  await work('versioned', (job: Job) => job.version, { version: 2 });
  await queue.enqueue('versioned', 'new', { unique: { key: 'k', replace: true } });
  expect(await queue.result(id)).toBe(2);
});

test.each(['before', 'after'])(
  'a debounced job that fails %s a newer call gives way to it',
  async (when) => {
    const call = (payload) =>
      queue.enqueue('debounced', payload, { debounce: { key: when, wait: 0 } });
    const before = runs.debounced.started.length;
    const old = await call('old');
    const run = await runs.debounced.nth(before + 1);
    if (when === 'after') await jobReaches(admin, (await call('new')).id, 'blocked');
    run.end(fail);
    if (when === 'before') await jobReaches(admin, old.id, 'scheduled').then(() => call('new'));
    (await runs.debounced.nth(before + 2)).end();
    await drained('debounced');
    expect(runs.debounced.payloads.slice(before)).toEqual(['old', 'new']);
    expect((await states('debounced')).slice(-2)).toEqual(['cancelled', 'completed']);
  },
);

test('a key that is debounced again and again with no worker leaves one hint', async () => {
  await db.query(`
    select pgqueue.enqueue('unserved', '1', '{"group": "g", "debounce": {"key": "k", "wait": "1h"}}')
    from generate_series(1, 200)`);
  const hints = await Promise.all(
    ['lane_hint', 'order_hint'].map((table) => count(`${table} where queue = 'unserved'`)),
  );
  expect(hints[0] + hints[1]).toBeLessThanOrEqual(1);
});

test('the hints of a queue with no worker are read for it', async () => {
  const options = { group: 'g', unique: { key: 'k', replace: true } };
  await queue.enqueueMany(
    'idle',
    times(120, (payload) => ({ payload, ...options })),
  );
  await db.query(`select pgqueue.tend_idle_queues('infinity')`);
  expect(await count(`lane_hint where queue = 'idle'`)).toBe(0);
  await work('idle', (job: Job) => job.payload);
  expect(await queue.result({ queue: 'idle', key: 'k', group: 'g' })).toBe(119);
});

test("a flow's jobs keep their places in an ordering key, however they are listed", async () => {
  await queue.enqueueFlow({
    last: { queue: 'line', payload: 'last', orderingKey: 'k', after: ['keyed'] },
    keyed: { queue: 'line', payload: 'keyed', orderingKey: 'k', after: ['first'] },
    first: { queue: 'line', payload: 'first' },
  });
  await runs.line.nth(1);
  await queue.enqueue('line', 'later', { orderingKey: 'k' });
  await queue.enqueue('line', 'free');
  await runs.line.nth(2);
  runs.line.open();
  await drained('line');
  expect(runs.line.payloads).toEqual(['first', 'free', 'keyed', 'last', 'later']);
});

test("a flow's dead job is retried ahead of those in its ordering key that wait for it", async () => {
  const { a } = await queue.enqueueFlow({
    a: { queue: 'revived', payload: 'a', orderingKey: 'k' },
    b: { queue: 'revived', payload: 'b', orderingKey: 'k', after: ['a'] },
  });
  (await runs.revived.nth(1)).end(die);
  await jobReaches(admin, a, 'dead');
  runs.revived.open();
  await admin.retry(a);
  await drained('revived');
  expect(runs.revived.payloads).toEqual(['a', 'a', 'b']);
});

test("a flow's job ends while the next is being changed, which starts after the rollback", async () => {
  const { a, b } = await queue.enqueueFlow({
    a: { queue: 'unblocked', payload: 'a' },
    b: { queue: 'unblocked', payload: 'b', after: ['a'] },
  });
  const { manager, end } = await begin(client);
  await admin.update(b, { payload: 'changed' }, { manager });
  runs.unblocked.open();
  await queue.result(a);
  await end('rollback');
  await queue.result(b);
  expect(runs.unblocked.payloads).toEqual(['a', 'b']);
});

test('a job that replaces a running one keeps its place, and is what later calls duplicate', async () => {
  const keys = { unique: 'u', orderingKey: 'k' };
  const old = await queue.enqueue('follower', 'old', keys);
  await runs.follower.nth(1);
  const [replacing, repeated] = await queue.enqueueMany('follower', [
    { payload: 'new', ...keys, unique: { key: 'u', replace: true } },
    { payload: 'dropped', ...keys },
  ]);
  expect(repeated).toEqual({ id: replacing.id, duplicate: true });
  expect((await admin.getJob(replacing.id)).blockedBy).toMatchObject([
    { reason: 'unique', id: old.id },
  ]);
  await queue.enqueue('follower', 'later', { orderingKey: 'k' });
  runs.follower.open();
  await drained('follower');
  expect(runs.follower.payloads).toEqual(['old', 'new', 'later']);
});

test('a message to a watched, running job leaves no hint to come back for, and no row after its end', async () => {
  const { id } = await queue.enqueue('watched', null);
  const run = await runs.watched.nth(1);
  const result = queue.result(id);
  await until(() => count(`job where id = ${id} and watched`));
  await queue.sendTo(id, 'late', 1);
  await until(async () => (await count(`job_hint where job_id = ${id}`)) === 0);
  run.end();
  await result;
  expect(await count(`ended_job where id = ${id} and has_side_rows`)).toBe(1);
});

test("the jobs after a flow's compensated job are cancelled", async () => {
  await work('undone', async (job: Job) => {
    await job.step('charge', () => 1, { compensate: () => undefined });
    await die();
  });
  const { b } = await queue.enqueueFlow({
    a: { queue: 'undone', payload: 1 },
    b: { queue: 'nobody', payload: 2, after: ['a'] },
  });
  await jobReaches(admin, b, 'cancelled');
  expect(await states('nobody')).toEqual(['cancelled']);
});

test.each([
  ['archived_job_expires', 'update archived_job set expires_at = null'],
  ['dead_job_stays', `update ended_job set state = 'dead'`],
  ['flow_count', 'update flow set unfinished = -1'],
  ['flow_node_state', `update flow_node set outcome = 'dead'`],
])('the constraint %s refuses an impossible row', async (constraint, sql) => {
  await queue.enqueueFlow({ only: { queue: 'nobody', payload: null } });
  await admin.cancel((await queue.enqueue('nobody', null)).id);
  await expect(db.query(`set search_path = pgqueue; ${sql}`)).rejects.toMatchObject({ constraint });
});

describe('an end that would wait for an open transaction holds up no other', () => {
  const stateOf = async (id) => (await admin.getJob(id)).state;

  test('in a batch of outcomes', async () => {
    const ids = (
      await queue.enqueueMany(
        'outcomes',
        times(5, (payload) => ({ payload, unique: { key: `k${payload}`, for: '1h' } })),
      )
    ).map(({ id }) => id);
    const hold = `begin; select from pgqueue.key_hold where job_id = ${ids[2]} for update`;
    const lock = await session(db.directUrl, hold);
    await work('outcomes', () => undefined, { concurrency: 5 });
    await until(async () => (await count(`job where queue = 'outcomes'`)) === 1);
    expect(await stateOf(ids[2])).toBe('running');
    await lock.end();
    await jobReaches(admin, ids[2], 'completed');
  });

  test('when more of them would wait than one statement has time to find', async () => {
    const jobs = await queue.enqueueMany(
      'crowded',
      times(32, (payload) => ({ payload, unique: { key: `k${payload}`, for: '1h' } })),
    );
    const ids = jobs.map(({ id }) => id);
    const hold = `begin; select from pgqueue.key_hold where queue = 'crowded' and job_id <> ${ids[30]} for update`;
    const lock = await session(db.directUrl, hold);
    await until(async () => {
      await db.query(`select pgqueue.try_move($1, 'expire')`, [ids]);
      return (await stateOf(ids[30])) === 'dead';
    });
    await lock.end();
  });

  const claim = async (name, ids) => {
    const [{ process }] = await db.query(
      `select pgqueue.register_process(3600000, 3600000, '{}', '[]') as process`,
    );
    await db.query(`select pgqueue.claim_jobs_for($1, 1, $2, 2, 2, 20, 60000, '{}', false, 0)`, [
      process,
      name,
    ]);
    for (const id of ids) await admin.cancel(id);
    return process;
  };
  // Each gets two jobs ready to end, and gives the SQL that ends them.
  test.each(
    Object.entries({
      hints: async (name, ids) => `
        select pgqueue.hint_jobs('{${ids}}', 'cancel'); select pgqueue.tend_queue('${name}')`,
      deadlines: async (_, ids) => `
        update pgqueue.job set deadline = now(), must_compensate = true where id in (${ids});
        select pgqueue.expire_overdue(null, 'infinity')`,
      rescues: async (name, ids) => `select pgqueue.retire_process(${await claim(name, ids)})`,
      polls: async (name, ids) => `select pgqueue.poll('[]', ${await claim(name, ids)}, 1, '{}')`,
      receipts: async (name, ids) => {
        await db.query(`select pgqueue.read_jobs($1, max_jobs => 2)`, [name]);
        for (const id of ids) await admin.cancel(id);
        return `update pgqueue.receipt set expires_at = now(); select pgqueue.expire_receipts('${name}')`;
      },
    }),
  )('in %s', async (name, prepare) => {
    const flow = await queue.enqueueFlow({
      stuck: { queue: name, payload: null },
      other: { queue: 'unserved', payload: null },
    });
    const free = await queue.enqueue(name, null);
    const sql = await prepare(name, [flow.stuck, free.id]);
    const live = async () =>
      (await db.query('select id from pgqueue.job where queue = $1', [name])).map(({ id }) => id);
    const { manager, end } = await begin(client);
    await admin.cancel(flow.other, { manager });
    await until(async () => (await db.query(sql), (await live()).length < 2));
    expect(await live()).toEqual([flow.stuck]);
    await end('commit');
    await until(async () => (await db.query(sql), (await live()).length === 0));
  });
});
