import { defineMessage, type Job, Locks, PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import { z } from 'zod';
import { QueueEngine, QueueInsights } from '@pg-queue/queue';
import { createDatabase, eventually, gate, session, times, until } from '../support/index.js';
import { handler, jobReaches, startApp } from '../support/nest-app.js';
import { cliFor } from './cli-harness.js';

const db = await createDatabase();
const cli = cliFor(db.url);
const released = gate();
afterAll(() => released.open());

const ONE_AN_HOUR = { max: 1, per: '1h' } as const;
const BEHIND = {
  slow: [{ concurrency: 1 }, 'its workers seem too few or too slow'],
  capped: [{ globalConcurrency: 1 }, 'it is at its limit of 1 at once'],
  rated: [{ rateLimit: ONE_AN_HOUR }, 'it is at its limit on starts'],
  'capped group': [{ groupConcurrency: 1 }, 'the group acme is at a limit'],
  'rated group': [{ groupRateLimit: ONE_AN_HOUR }, 'the group acme is at a limit'],
  'loosely limited': [
    { concurrency: 1, globalConcurrency: 500, groupRateLimit: { max: 500, per: '1h' } },
    'its workers seem too few or too slow',
  ],
} as const;

const Approved = defineMessage('approved', {
  schema: z.strictObject({
    by: z.string(),
    // JSON Schema has no dates, and the other members must be checked all the same.
    at: z.coerce.date().optional(),
    scope: z.union([z.object({ all: z.boolean() }), z.object({ upTo: z.number() })]).optional(),
  }),
});

const { app, queue } = await startApp(db, {
  providers: [
    ...Object.entries(BEHIND).map(([name, [options]]) =>
      handler(name, () => (name.startsWith('rated') ? undefined : released), options),
    ),
    handler('tenants', () => undefined),
    handler('lined up', () => released),
    handler('kinded', () => undefined, { kind: 'known' }),
    handler('locked', () => undefined),
    handler('approval', (job: Job) => job.receive(Approved)),
    handler('child', () => undefined),
    handler('order', async (job: Job) => {
      if (job.payload === 'wrong') throw new PermanentError('wrong');
      await job.step('reserve', () => 1, { compensate: () => undefined });
      await job.children('parts', [{ queue: 'child', payload: 1, keepFor: '1h' }]);
      await job.receive('decision', { names: ['approved', 'refused'] });
      throw new PermanentError('refused');
    }),
  ],
});
const admin = app.get(QueueAdmin);

const backdate = (name: string, group = 'acme') =>
  db.query(
    `update pgqueue.job set run_at = run_at - interval '1 hour' where queue = $1 and group_key = $2`,
    [name, group],
  );

test('status tells a limit that is reached from workers that are too slow', async () => {
  for (const name of Object.keys(BEHIND)) {
    await queue.enqueueMany(
      name,
      times(20, (payload) => ({ payload, group: 'acme' })),
    );
    await until(async () => (await admin.stats(name)).ready < 20);
    await backdate(name);
  }
  // A group is known to wait for its rate limit only once a later claim has found it without room.
  await eventually(async () => {
    const all = await cli.json('status');
    for (const [name, [, whyBehind]] of Object.entries(BEHIND)) {
      expect(all).toContainEqual(expect.objectContaining({ queue: name, whyBehind }));
    }
  });
  expect((await cli.run('status', 'capped')).stdout).toContain('behind: it is at its limit of 1');
});

test('groups lists the busiest and the most delayed, and status names those that are paused', async () => {
  for (const group of ['acme', 'globex']) await admin.pause('tenants', { group });
  await queue.enqueueMany(
    'tenants',
    times(4, (n) => ({ payload: n, group: n ? 'globex' : 'acme' })),
  );
  await backdate('tenants');
  expect((await cli.run('groups', 'tenants')).stdout).toMatch(
    /\nglobex +3 .*\nacme +1 +1h +paused/,
  );
  expect(await cli.json('status', 'tenants')).toMatchObject([
    { whyBehind: 'the group acme is paused' },
  ]);
});

test('groups counts the first job on each ordering key, as status does', async () => {
  await queue.enqueueMany(
    'lined',
    times(5, (n) => ({ payload: n, group: 'acme', orderingKey: `key ${n % 3}` })),
  );
  expect(await cli.json('status', 'lined')).toMatchObject([{ ready: 3, blocked: 2 }]);
  expect((await cli.json('groups', 'lined')).groups).toMatchObject([{ group: 'acme', ready: 3 }]);
});

test('retry --payload leaves the payload of a job that it would not retry', async () => {
  const { first, second } = await queue.enqueueFlow({
    first: { queue: 'unserved', payload: 'old' },
    second: { queue: 'unserved', payload: 'old', after: ['first'] },
  });
  const refuses = async (id: string, reason: string) => {
    expect(await cli.run('retry', id, '--payload', '"new"')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(reason),
    });
    expect((await admin.getJob(id))?.payload).toBe('old');
  };
  await refuses(first, 'is ready');
  await refuses(second, 'is blocked');
  await admin.cancel(first);
  await refuses(first, 'cancelled in a flow');
});

test('a key that finds no job without a group says that it may need one', async () => {
  await queue.enqueue('unserved', 1, { group: 'acme', unique: 'order 7' });
  const { stderr } = await cli.run('job', '--queue', 'unserved', '--key', 'order 7');
  expect(stderr).toContain('only with its --group');
});

test('a workflow is edited, followed through its wait and children, and seen undone', async () => {
  const { id } = await queue.enqueue('order', 'wrong');
  await jobReaches(admin, id, 'dead');
  expect(await cli.run('retry', id, '--payload', '{')).toMatchObject({ code: 2 });
  expect(await cli.run('retry', id, id, '--payload', '1')).toMatchObject({ code: 2 });
  expect(await cli.pipe('"right"', 'retry', id, '--payload', '-')).toMatchObject({ code: 0 });

  await until(async () => (await admin.getJob(id))?.waitingFor[0]?.kind === 'message');
  const { stdout } = await cli.run('job', id);
  expect(stdout).toContain('decision (message approved or refused)');
  expect(stdout).toContain('1 of 1 ended: 1 completed');
  expect(stdout).toMatch(/\nHistory\n.* step reserve: done\n.* children parts: done\n/);
  for (const args of [
    ['cancel', id],
    ['delete', '--queue', 'order', '--state', 'blocked'],
  ]) {
    expect(await cli.run(...args)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/will be undone.*: 1 \(reserve: 1\)[^]*add --yes/),
    });
  }
  expect((await cli.json('jobs', '--parent', id)).jobs).toMatchObject([{ queue: 'child' }]);

  await cli.json('send-to', id, 'refused', 'null');
  await until(async () => (await admin.getJob(id))?.compensation?.state === 'completed');
  expect((await cli.run('job', id)).stdout).toMatch(/compensation +completed .*: reserve undone/);
  const { jobId } = (await admin.getJob(id)).compensation;
  await until(async () => !(await admin.getJob(jobId)));
  expect((await cli.run('job', jobId)).stderr).toContain(`was the undo of job ${id}`);
  expect(await cli.run('retry', id, '--payload', '1')).toMatchObject({ code: 1 });
  expect((await admin.getJob(id))?.payload).toBe('right');
});

test('send-to holds a message to the schema that its job waits with, and fails once that has ended', async () => {
  const { id } = await queue.enqueue('approval', null, { unique: 'k' });
  await jobReaches(admin, id, 'blocked');
  const send = ['send-to', '--queue', 'approval', '--key', 'k', 'approved'];
  expect(await cli.run(...send, '{"by": 7}')).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/"required":\["by"\][^]*does not fit its schema at \/by/),
  });
  for (const [member, reason] of [
    ['"scope": {"all": 1}', 'at /scope. It has none of the forms'],
    ['"note": 1', 'at /note. The schema allows no such member'],
  ])
    expect((await cli.run(...send, `{"by": "Ada", ${member}}`)).stderr).toContain(reason);
  expect((await admin.getJob(id)).unreadCount).toBe(0);
  await cli.json(...send, '{}', '--unchecked');
  expect(await cli.json(...send, '{"by": "Zoë"}')).toEqual({ sent: true });
  expect(await queue.result(id)).toEqual({ name: 'approved', payload: { by: 'Zoë' } });
  expect(await cli.run('send-to', id, 'approved')).toMatchObject({ code: 2 });
  expect(await cli.run('send-to', id, 'approved', '{"by": "Ada"}')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('has ended'),
  });
});

test('schedules lists one that no process declares as not firing', async () => {
  await db.query(
    `insert into pgqueue.schedule (name, due_at, cron, time_zone, missed, queue, payload, options, declaration, undeclared_at)
     values ('nightly', now(), '0 3 * * *', 'UTC', 'skip', 'mail', 'null', '{}', '{}', now())`,
  );
  expect((await cli.run('schedules')).stdout).toMatch(/nightly .* not firing/);
  await cli.json('schedule', 'pause', 'nightly');
  expect((await cli.run('schedules')).stdout).toMatch(/nightly .* paused/);
});

const whyBehind = async (name: string) => (await cli.json('status', name))[0].whyBehind;

test('status names the ordering key and the tenant behind which jobs wait', async () => {
  const jobs = times(200, (payload) => ({ payload, group: 'acme', orderingKey: 'account 7' }));
  const [first] = await queue.enqueueMany('lined up', jobs);
  await jobReaches(admin, first.id, 'running');
  expect(await whyBehind('lined up')).toBeNull();
  await backdate('lined up');
  expect(await whyBehind('lined up')).toBe(
    'the ordering key account 7 of the group acme has 199 in line, the oldest for 1 hour',
  );
  for (const part of [{}, { group: 'acme' }])
    expect((await admin.stats('lined up', part)).lagMs).toBeGreaterThanOrEqual(3_600_000);
  expect((await admin.stats('lined up', { group: 'globex' })).lagMs).toBe(0);
  const insights = new QueueInsights(app.get(QueueEngine).database);
  await until(async () => {
    const { points } = await insights.history({ queue: 'lined up' });
    return points.some(({ longestWaitMs }) => longestWaitMs >= 3_600_000);
  });
});

test('status names the transaction that has locked the ready jobs', async () => {
  await admin.pause('locked');
  await queue.enqueue('locked', 1);
  await backdate('locked', '');
  const lock = `begin; select from pgqueue.job where queue = 'locked' for update`;
  const { pid, end } = await session(db.directUrl, lock);
  await admin.resume('locked');
  expect(await whyBehind('locked')).toBe(
    `an open transaction, of Postgres pid ${pid}, has locked its jobs`,
  );
  await end();
});

test('status says that a worker whose session is gone may have crashed', async () => {
  await queue.enqueue('abandoned', 1);
  await backdate('abandoned', '');
  await db.query(`
    with declared as (
      insert into pgqueue.declaration (kind, name, definition) values ('handler', 'abandoned', '{}') returning id
    )
    , ruled as (insert into pgqueue.policy (queue, group_key) values ('abandoned', ''))
    insert into pgqueue.process (lease_ms, short_lease_ms, lock_server, declaration_ids)
    select 3600000, 3600000, pg_postmaster_start_time(), array[id] from declared`);
  expect(await whyBehind('abandoned')).toBe(
    'its workers have stopped answering, and may have crashed',
  );
});

test('status names a kind that no process takes', async () => {
  await queue.enqueue('kinded', 1, { kind: 'invoice' });
  await backdate('kinded', '');
  expect(await whyBehind('kinded')).toBe('no live process has a handler for the kind invoice');
  const { id } = await queue.enqueue('kinded', 1, { kind: 'invoice', delay: '1h' });
  expect((await cli.run('retry', id, '--now')).stderr).toContain('no worker takes its kind');
  await queue.enqueueMany(
    'kinded',
    times(2, (payload) => ({ payload, kind: 'late', orderingKey: 'k' })),
  );
  await db.query(
    `update pgqueue.job set run_at = run_at - interval '1 day' where kind = 'late' and payload::text = '1'`,
  );
  expect((await admin.stats('kinded', { kind: 'late' })).lagMs).toBeGreaterThanOrEqual(86_400_000);
});

test('locks lists who holds each', async () => {
  const { stdout } = await app.get(Locks).run('report:7', () => cli.run('locks', 'report'));
  expect(stdout).toMatch(new RegExp(`\\nreport:7 .*pid ${process.pid} `));
});

test('cancel takes the later jobs of a flow only with --yes', async () => {
  const { first, second } = await queue.enqueueFlow({
    first: { queue: 'unserved', payload: 1 },
    second: { queue: 'afterwards', payload: 2, after: ['first'] },
  });
  expect((await cli.run('cancel', first)).stderr).toContain('(afterwards: 1)');
  expect((await admin.getJob(second))?.state).toBe('blocked');
  await cli.json('cancel', first, '--yes');
  expect((await admin.getJob(second))?.state).toBe('cancelled');
});
