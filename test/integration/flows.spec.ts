import { defineQueue, PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import { z } from 'zod';
import { gate, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { countCalls, jobsHarness, refusal } from './jobs-harness.js';

const { db, start, jobs, job: jobRow, reaches } = await jobsHarness();
const node = (queue, after = [], options = {}) => ({ queue, payload: null, after, ...options });
const flowOf = (length, nodeAt) =>
  Object.fromEntries(Array.from({ length }, (_, n) => [`n${n}`, nodeAt(n)]));
const statesOf = async (queue) => (await jobs(queue)).map((row) => row.state);

test('a diamond across queues and apps passes results by name, whatever their keepFor', async () => {
  const { queue, dataSource } = await start({
    providers: [handler('top', (job) => job.payload, { keepFor: 0 })],
  });
  await start({ providers: [handler('rest', (job) => job.inputs())] });
  const ids = await dataSource.transaction((manager) =>
    queue.enqueueFlow(
      {
        bottom: node('rest', ['left', "it's right", 'left']),
        left: node('rest', ['top'], { keepFor: 0, priority: 3, group: 'a' }),
        "it's right": node('rest', ['top'], { keepFor: 0, orderingKey: 'k', delay: 100 }),
        top: node('top', [], { payload: '\0\ud83d' }),
      },
      { manager },
    ),
  );
  const top = { top: '\0\ud83d' };
  expect(await queue.result(ids.bottom)).toEqual({ left: top, "it's right": top });
  expect(await jobRow(ids.top)).toBeUndefined();
});

test('flows that share a statement keep their own graphs, and a refused one fails alone', async () => {
  const work = async (job) => [job.payload, ...Object.values(await job.inputs())].join();
  const { queue } = await start({ providers: [handler('shared', work)] });
  await db.query(`alter table pgqueue.job add constraint picky check (payload::text <> '"bad2"')`);
  // Each is a chain, one job longer than the last.
  const chainOf = (name, length) =>
    flowOf(length, (n) => node('shared', n ? [`n${n - 1}`] : [], { payload: name + n }));
  const sent = countCalls('enqueue_flows');
  const enqueueAll = (names) =>
    Promise.allSettled(names.map((name, index) => queue.enqueueFlow(chainOf(name, index + 1))));
  const lastResults = (flows) =>
    Promise.all(flows.map(({ value }) => value && queue.result(Object.values(value).at(-1))));

  const good = await enqueueAll(['a', 'b', 'c']);
  expect(sent()).toBe(1);
  expect(await lastResults(good)).toEqual(['a0', 'b1,b0', 'c2,c1,c0']);

  const mixed = await enqueueAll(['d', 'e', 'bad', 'f']);
  expect(await lastResults(mixed)).toEqual(['d0', 'e1,e0', undefined, 'f3,f2,f1,f0']);
  expect(mixed[2].reason).toMatchObject(refusal('DATABASE_ERROR', /picky/));
  expect(await jobs('shared')).toHaveLength(6 + 7);
  await db.query('alter table pgqueue.job drop constraint picky');
});

describe('inputs', () => {
  const RESULTS = { none: undefined, null: null, bigint: 1n };
  const work = (job) =>
    job.payload
      ? RESULTS[job.payload]
      : job.inputs().then((all) => Object.entries(all).map(String));
  const boot = () => start({ providers: [handler('inputs', work, { maxAttempts: 1 })] });
  const after = (...names) => ({
    ...Object.fromEntries(names.map((name) => [name, node('inputs', [], { payload: name })])),
    last: node('inputs', names),
  });

  test('are empty for a first job, and name a parent that returned nothing', async () => {
    const { queue } = await boot();
    expect(await queue.result((await queue.enqueueFlow(after())).last)).toEqual([]);
    expect(await queue.result((await queue.enqueueFlow(after('none', 'null'))).last)).toEqual([
      'none,',
      'null,',
    ]);
  });

  test("fail by name if a parent's result could not be stored, and outside a flow", async () => {
    const { queue, run } = await boot();
    const { last } = await queue.enqueueFlow(after('null', 'bigint'));
    await expect(queue.result(last)).rejects.toMatchObject(
      refusal('JOB_DEAD', /input "bigint".*BigInt/),
    );
    await expect(run('inputs')).rejects.toMatchObject(refusal('JOB_DEAD', /enqueueFlow/));
  });

  test('past their limit together are refused', async () => {
    const { queue } = await start();
    const parts = flowOf(17, () => node('unserved'));
    const { last } = await queue.enqueueFlow({
      ...parts,
      last: node('inputs', Object.keys(parts)),
    });
    // As if each had returned 16 MiB, without the time that would take.
    const [{ ids }] = await db.query(
      `select array_agg(id) as ids from pgqueue.job where queue = 'unserved'`,
    );
    await db.query(`select pgqueue.end_jobs($1, 'completed')`, [ids]);
    await db.query(
      `create table large as select ('"' || repeat('x', 1 << 24) || '"')::json as result`,
    );
    await db.query(
      'update pgqueue.flow_node set result = large.result from large where job_id = any ($1)',
      [ids],
    );
    await boot();
    await expect(queue.result(last)).rejects.toMatchObject(
      refusal('JOB_DEAD', /inputs.*268435456 bytes/),
    );
  });
});

describe('after a dead job', () => {
  async function withDeadParent(name) {
    const control = { isBroken: true };
    const work = (job) => {
      if (job.payload && control.isBroken) throw new PermanentError('broken');
      return job.payload ?? job.inputs();
    };
    const { app, queue } = await start({ providers: [handler(name, work)] });
    const ids = await queue.enqueueFlow({
      parent: node(name, [], { payload: 'mended' }),
      aside: node(name, [], { keepFor: '1h' }),
      child: node(name, ['parent', 'aside']),
      grandchild: node(name, ['child']),
    });
    await reaches(ids.parent, 'dead');
    await reaches(ids.aside, 'completed');
    return { admin: app.get(QueueAdmin), queue, ids, control };
  }

  test('jobs stay blocked, say by what, and go on when it is retried', async () => {
    const { admin, queue, ids, control } = await withDeadParent('retried');
    expect(await statesOf('retried')).toEqual(['dead', 'completed', 'blocked', 'blocked']);
    expect((await admin.getJob(ids.child)).blockedBy).toMatchObject([
      { id: ids.parent, state: 'dead' },
    ]);
    control.isBroken = false;
    await admin.retry(ids.parent);
    expect(await queue.result(ids.grandchild)).toEqual({ child: { parent: 'mended', aside: {} } });
  });

  test.each(['cancel', 'delete'])('%s on it cancels them', async (action) => {
    const { admin, queue, ids } = await withDeadParent(action);
    const waiting = queue.result(ids.grandchild).catch((error) => error.code);
    await admin[action](ids.parent);
    expect(await waiting).toBe('JOB_CANCELLED');
    expect((await statesOf(action)).slice(-3)).toEqual(['completed', 'cancelled', 'cancelled']);
  });

  test('no retry by hand starts a job before its parent has completed', async () => {
    const { admin, ids } = await withDeadParent('early');
    expect(await admin.retry(ids.child)).toBe(false);
    await admin.cancel(ids.grandchild);
    await expect(admin.retry(ids.grandchild)).rejects.toMatchObject(refusal('INVALID_STATE'));
    expect(await statesOf('early')).toEqual(['dead', 'completed', 'blocked', 'cancelled']);
  });
});

test('cancelling a running job cancels those after it, though its handler returns', async () => {
  const [started, release] = [gate(), gate()];
  const { app, queue } = await start({
    providers: [handler('running', () => (started.open(), release))],
  });
  const ids = await queue.enqueueFlow({
    parent: node('running'),
    child: node('running', ['parent']),
  });
  await started;
  await app.get(QueueAdmin).cancel(ids.parent);
  release.open();
  await expect(queue.result(ids.child)).rejects.toMatchObject(refusal('JOB_CANCELLED'));
});

test('a bad flow is refused by name, with nothing sent', async () => {
  const { queue } = await start();
  const Typed = defineQueue('bad', { schema: z.string() });
  const cases = [
    [{ a: node('bad', ['a']) }, 'INVALID_FLOW', /cycle: "a" after "a"/],
    [
      { x: node('bad', ['a']), a: node('bad', ['b']), b: node('bad', ['a']) },
      'INVALID_FLOW',
      /cycle: "a" after "b" after "a"/,
    ],
    [
      flowOf(50_000, (n) => node('bad', [`n${(n + 1) % 50_000}`])),
      'INVALID_FLOW',
      /cycle: .{1,400}$/,
    ],
    [
      { charge: node('bad'), b: node('bad', ['chrage']) },
      'INVALID_FLOW',
      /"b".*"chrage".*mean "charge"/,
    ],
    [{ a: node('bad', ['toString']) }, 'INVALID_FLOW', /no job "toString"/],
    [{}, 'INVALID_FLOW', /1 to 200000/],
    [flowOf(200_001, () => null), 'INVALID_FLOW', /200001/],
    [{ a: node('bad'), b: node('bad', Array(1_000_001).fill('a')) }, 'INVALID_FLOW', /1000000/],
    [{ a: node('bad', [], { unique: 'k' }) }, 'INVALID_FLOW', /"a".*unique/],
    [{ a: node('bad', 'b') }, 'INVALID_OPTION', /after must be a list/],
    [{ a: { queue: 'bad', payload: 1, afer: [] } }, 'INVALID_OPTION', /mean "after"/],
    [[node('bad')], 'INVALID_OPTION', /flow must be an object/],
    [{ 'a\0': node('bad') }, 'INVALID_NAME', /name/],
    [{ a: node(undefined) }, 'INVALID_NAME', /"a".*queue name/],
    [{ a: node('bad'), b: node(Typed) }, 'INVALID_PAYLOAD', /"b".*schema/],
  ];
  const sent = countCalls('enqueue_flows');
  for (const [flow, code, message] of cases) {
    await expect(queue.enqueueFlow(flow)).rejects.toMatchObject(refusal(code, message));
  }
  expect(sent()).toBe(0);
});

describe('at size', () => {
  const addUp = async (job) =>
    job.payload ?? Object.values(await job.inputs()).reduce((a, b) => a + b, 1);

  test('10,000 jobs fan in, on two apps', async () => {
    const { queue } = await start({ providers: [handler('fan', addUp)] });
    await start({ providers: [handler('fan', addUp)] });
    const parts = flowOf(10_000, () => node('fan', [], { payload: 2 }));
    const { total } = await queue.enqueueFlow({ ...parts, total: node('fan', Object.keys(parts)) });
    expect(await queue.result(total)).toBe(20_001);
  });

  const chain = (name, length) => flowOf(length, (n) => node(name, n ? [`n${n - 1}`] : []));

  test('a chain of 200 runs in order', async () => {
    const { queue } = await start({ providers: [handler('chain', addUp)] });
    expect(await queue.result((await queue.enqueueFlow(chain('chain', 200))).n199)).toBe(200);
  });

  test('a chain of 10,000 is cancelled from its head', async () => {
    const { app, queue } = await start();
    await app.get(QueueAdmin).cancel((await queue.enqueueFlow(chain('long', 10_000))).n0);
    await until(
      async () => (await db.query(`select from pgqueue.job where queue = 'long'`)).length === 0,
    );
    expect(
      await db.query(
        `select state, count(*)::int from pgqueue.jobs where queue = 'long' group by 1`,
      ),
    ).toEqual([{ state: 'cancelled', count: 10_000 }]);
  });
});
