import { AsyncLocalStorage } from 'node:async_hooks';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import fc from 'fast-check';
import {
  defineQueue,
  JobHandler,
  JobSchedule,
  JobSubscription,
  PermanentError,
  QueueAdmin,
  QueueEvents,
  QueueService,
  ScheduleService,
} from 'nestjs-pg-queue';
import { PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { z } from 'zod';
import { eventually, gate, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { countCalls, jobsHarness, refusal } from './jobs-harness.js';

const { db, start, reaches, job: row, jobs, typeOrm } = await jobsHarness();
// Two processes, whose polls are too rare to help.
const a = await startApp(db, { pollInterval: '1h' });
const b = await startApp(db, { pollInterval: '1h' });
const { queue } = a;
const admin = a.app.get(QueueAdmin);
const run = async (name, payload, options?) =>
  queue.result((await queue.enqueue(name, payload, options)).id);
const aborted = ({ signal }) => new Promise((end) => signal.addEventListener('abort', end));
const kindOf = (job) => job.kind;

describe('kinds', () => {
  test('each goes to its handler, and the rest to the one without a kind', async () => {
    const Mail = defineQueue('mail');
    const Welcome = Mail.kind('welcome', { schema: z.string().transform((text) => text.length) });
    const app = await start({
      providers: [
        handler(Welcome, (job: any) => job.payload),
        handler('mail', () => 'invoice', { kind: 'invoice' }),
        handler('mail', (job: any) => `rest ${job.kind}`),
      ],
    });
    const events = [];
    app.app.get(QueueEvents).jobs$.subscribe(({ type, kind }) => events.push(`${type} ${kind}`));
    expect(await run(Welcome, 'four')).toBe(4);
    await until(() => events.length === 2);
    expect(events).toEqual(['started welcome', 'completed welcome']);
    expect(await run(Mail, 1, { kind: 'invoice' })).toBe('invoice');
    expect(await run(Mail, 1)).toBe('rest undefined');
    for (const kind of ['other', '__proto__', 'a "b" \\ 😀'])
      expect(await run(Mail, 'x'.repeat(600), { kind, group: 'g' })).toBe(`rest ${kind}`);

    await expect(queue.enqueue(Welcome, 7 as never)).rejects.toMatchObject(
      refusal('INVALID_PAYLOAD'),
    );
    await expect(queue.enqueue(Welcome, '', { kind: 'invoice' })).rejects.toMatchObject(
      refusal('INVALID_OPTION', /"invoice".*"welcome"/),
    );
    await expect(queue.enqueue(Mail, 1, { kind: '' })).rejects.toMatchObject(
      refusal('INVALID_OPTION'),
    );
    for (const call of [() => admin.pause(Welcome), () => admin.cancelMany({ queue: Welcome })])
      await expect(call()).rejects.toMatchObject(refusal('INVALID_NAME', /whole queue/));
  });

  test('they share their slots and order, whichever handler sets them', async () => {
    const started = [];
    let running = 0;
    const handle = async (job) => {
      started.push([job.payload, ++running]);
      await new Promise(setImmediate);
      running--;
    };
    await queue.enqueueMany(
      'shared',
      times(30, (n) => ({ payload: n, kind: `k${n % 3}` })),
    );
    await start({
      providers: times(3, (n) =>
        handler('shared', handle, { kind: `k${n}`, ...(n === 1 && { concurrency: 1 }) }),
      ),
    });
    await until(() => started.length === 30);
    expect(started).toEqual(times(30, (n) => [n, 1]));
  });

  test('each has its own attempts, backoff, timeout and version', async () => {
    const fail = () => Promise.reject(new Error('No'));
    const held = gate();
    await queue.work('own', () => held, { kind: 'slow', timeout: '1h' });
    await queue.work('own', aborted, { kind: 'hasty', timeout: 20, maxAttempts: 1 });
    await queue.work('own', fail, { kind: 'twice', maxAttempts: 2, backoff: () => 0 });
    await queue.work('own', fail, { kind: 'late', backoff: () => '2h' });
    await queue.work('own', (job) => job.version, { kind: 'new', version: 3 });
    await queue.work('own', (job) => job.version);
    const kinds = ['slow', 'hasty', 'twice', 'late'];
    const [slow, hasty, twice, late] = await queue.enqueueMany(
      'own',
      kinds.map((kind) => ({ payload: 1, kind })),
    );
    expect(await reaches(hasty.id, 'dead')).toMatchObject({
      attempt: 1,
      errors: [{ code: 'JOB_TIMEOUT' }],
    });
    expect(await reaches(twice.id, 'dead')).toMatchObject({ attempt: 2, max_attempts: 2 });
    expect(+(await reaches(late.id, 'scheduled')).run_at - Date.now()).toBeGreaterThan(3_600_000);
    expect([await run('own', 1, { kind: 'new' }), await run('own', 1)]).toEqual([3, 1]);
    held.open(undefined);
    expect(await reaches(slow.id, 'completed')).toMatchObject({ attempt: 1, max_attempts: 20 });
  });

  test("a group's jobs behind one of another kind count once against a limit", async () => {
    await admin.setLimits('behind', { rateLimit: { max: 4, per: '1h' } });
    const mine = (payload, group) => ({ payload, group, kind: 'mine' });
    await queue.enqueueMany('behind', [
      { payload: 0, group: 'a', kind: 'other' },
      ...times(3, (n) => mine(n + 1, 'a')),
      mine(4, 'b'),
    ]);
    const read = await db.query(
      `select payload from pgqueue.read_jobs('behind', '1h', 4, '{mine}')`,
    );
    expect(read.map(({ payload }) => payload).sort()).toEqual([1, 2, 3, 4]);
  });

  test("a kind's last attempt is not claimed without a free slot", async () => {
    const kinds = ['many', 'many', 'once'];
    const ids = await queue.enqueueMany(
      'last',
      kinds.map((kind) => ({ payload: 1, kind })),
    );
    const [{ id }] = await db.query<any>('select id from pgqueue.process limit 1');
    // The claim is rolled back.
    const [{ reply }] = await a.dataSource.transaction(async (manager) => {
      await manager.query('savepoint before');
      const claimed = await manager.query(
        `select reply from pgqueue.claim_jobs_for($1, 0, 'last', 9, 1, 20, 0, '{}', false, 0, 1, null, $2)`,
        [id, { once: [1, 1] }],
      );
      return manager.query('rollback to before').then(() => claimed);
    });
    expect(JSON.parse(reply)[1].map(([one]) => String(one))).toEqual([ids[0].id, ids[1].id]);
  });

  test.each([
    [{ kind: 'x' }, { kind: 'x' }, 'DUPLICATE_HANDLER', /kind "x" of "clash" has two/],
    [{ kind: 'x', concurrency: 1 }, { concurrency: 2 }, 'INVALID_OPTION', /differ in concurrency/],
    [{ kind: 'x', batch: { size: 2 } }, {}, 'INVALID_OPTION', /only handler/],
    [
      { kind: 'x', rateLimit: { max: 1, per: '1s' } },
      { kind: 'y', rateLimit: { max: 1, per: '2s' } },
      'INVALID_OPTION',
      /differ in rateLimit/,
    ],
  ])('%j beside %j is refused', async (first: object, second: object, code, message) => {
    const providers = [first, second].map((options) => handler('clash', kindOf, options));
    await expect(start({ providers })).rejects.toMatchObject(refusal(code, message));
    const worker = await queue.work('clash', kindOf, first);
    await expect(queue.work('clash', kindOf, second)).rejects.toMatchObject(refusal(code, message));
    await worker.stop();
  });

  test.each([undefined, 'g'])(
    'in the group %s, one that a process lacks waits untouched',
    async (group) => {
      const name = `lacking ${group}`;
      const kinds = ['new', undefined, 'old', 'new', 'old'];
      const ids = await queue.enqueueMany(
        name,
        kinds.map((kind) => ({ payload: 1, kind, group })),
      );
      const versions = `select xmin::text, attempt from pgqueue.job where queue = $1 and kind is distinct from 'old'`;
      const before = await db.query(versions, [name]);
      const old = await start({
        pollInterval: 10,
        providers: [handler(name, kindOf, { kind: 'old' })],
      });
      await reaches(ids[4].id, 'completed');

      const [claims, polls] = [countCalls('claim_jobs_for'), countCalls('poll')];
      // It comes to rest. A poll cannot tell whose a group's jobs are, so there each leads to one claim.
      await eventually(async () => {
        const [claimed, polled] = [claims(), polls()];
        await until(() => polls() >= polled + 10);
        expect(claims() - claimed).toBeLessThanOrEqual(group ? polls() - polled + 1 : 0);
      });
      expect(await db.query(versions, [name])).toEqual(before);
      expect(await admin.stats(name, { kind: 'new' })).toMatchObject({ ready: 2, served: false });
      expect(await admin.stats(name, { kind: 'old' })).toMatchObject({ ready: 0, served: true });

      await b.queue.work(name, kindOf, { kind: 'new' });
      for (const at of [0, 3])
        expect(await reaches(ids[at].id, 'completed')).toMatchObject({ attempt: 1 });
      await old.close();
      await b.queue.work(name, () => 'rest');
      expect(await queue.result(ids[1].id)).toBe('rest');
    },
  );

  test('processes with different kinds run every job once, in order, within the limits', async () => {
    const any = fc.constantFrom;
    const oneJob = fc.record({
      kind: any('a', 'a', 'b', 'both', 'nobody'),
      group: any(undefined, 'g', 'g', 'h'),
      priority: any(0, 0, 1),
    });
    const limits = any({}, { groupConcurrency: 1 }, { globalConcurrency: 1 });
    const calls = fc.array(fc.array(oneJob, { minLength: 1, maxLength: 15 }), {
      minLength: 2,
      maxLength: 4,
    });
    for (const [index, [lists, limit]] of fc
      .sample(fc.tuple(calls, limits), { seed: 1, numRuns: 12 })
      .entries()) {
      const name = `split ${index}`;
      const ran = [];
      const running = new Set<any>();
      let most = 0;
      const handle = async (job) => {
        ran.push(job);
        running.add(job);
        const rivals = [...running].filter(
          (other) => 'globalConcurrency' in limit || (job.group && other.group === job.group),
        );
        most = Math.max(most, rivals.length);
        await new Promise(setImmediate);
        running.delete(job);
      };
      const workers = await Promise.all(
        [
          [a, 'a'],
          [a, 'both'],
          [b, 'b'],
          [b, 'both'],
        ].map(([app, kind]: any) =>
          app.queue.work(name, handle, { kind, concurrency: 2, ...limit }),
        ),
      );
      for (const list of lists)
        await queue.enqueueMany(
          name,
          list.map((one) => ({ ...one, payload: 1 })),
        );
      const settled = ({ kind, state, attempt }: any) =>
        kind === 'nobody'
          ? state === 'ready' && attempt === 0
          : state === 'completed' && attempt === 1;
      await until(async () => (await jobs(name)).every(settled));
      expect(ran).toHaveLength(lists.flat().filter(({ kind }) => kind !== 'nobody').length);
      if (Object.keys(limit).length > 0) expect(most).toBeLessThanOrEqual(1);
      const lanes = {};
      for (const { id, kind, group, priority } of (await jobs(name)) as any[])
        if (kind === 'a' || kind === 'b') (lanes[`${kind} ${group} ${priority}`] ??= []).push(id);
      for (const ids of Object.values<string[]>(lanes))
        expect(ran.map(({ id }) => id).filter((id) => ids.includes(id))).toEqual(ids);
      await Promise.all(workers.map((worker) => worker.stop()));
    }
  });

  test('children, flows, compensations and retries keep theirs', async () => {
    const Order = defineQueue('order');
    const [Parent, Child] = [Order.kind('parent'), Order.kind('child')];
    const undone = gate();
    await queue.work(Child, kindOf);
    await queue.work(Parent, async (job) => {
      const [child] = await job.children('all', [{ queue: Child, payload: 1 }]);
      await job.step('pay', () => child, { compensate: (paid) => undone.open([job.kind, paid]) });
      throw new PermanentError('No');
    });
    await queue.enqueue(Parent, 1);
    expect(await undone).toMatchObject(['parent', { result: 'child' }]);

    const { last } = await queue.enqueueFlow({
      first: { queue: 'order', kind: 'child', payload: 1 },
      last: { queue: Child, payload: 2, after: ['first'] },
    });
    expect(await queue.result(last)).toBe('child');
    const { id } = await queue.enqueue(Child, 1, { delay: '1h', unique: 'key' });
    await admin.cancel({ queue: Child, key: 'key' });
    await admin.retry(id);
    expect((await reaches(id, 'completed')).result).toBe('child');
  });

  test('lists, counts, bulk actions and SQL select by kind', async () => {
    const kinds = ['x', 'y', 'x', undefined];
    await queue.enqueueMany(
      'sql',
      kinds.map((kind) => ({ payload: 1, kind, tags: ['t'] })),
    );
    await db.query(
      `select pgqueue.enqueue('sql', '1', '{"kind": "z"}'), pgqueue.enqueue('sql', '1', '{"kind": "x", "group": "g", "delay": "1h"}')`,
    );
    const listed = async (filter) => (await admin.listJobs(filter)).jobs.map(kindOf);
    expect(await listed({ queue: 'sql', kind: 'x' })).toEqual(['x', 'x', 'x']);
    expect(await listed({ tag: 't', kind: 'y' })).toEqual(['y']);
    expect(await admin.stats('sql', { kind: 'x' })).toMatchObject({ ready: 2, scheduled: 1 });
    expect(await admin.stats('sql', { kind: 'x', group: 'g' })).toMatchObject({
      ready: 0,
      scheduled: 1,
    });
    await expect(admin.cancelMany({ queue: 'sql', kind: undefined })).rejects.toMatchObject(
      refusal('INVALID_OPTION'),
    );
    expect(await admin.cancelMany({ queue: 'sql', kind: 'x' })).toBe(3);
    const read = (only) =>
      db.query(`select kind from pgqueue.read_jobs('sql', '1 h', 9, $1)`, [only]);
    expect([await read([]), await read(['z', 'x']), await read(null)]).toEqual([
      [],
      [{ kind: 'z' }],
      [{ kind: 'y' }, { kind: null }],
    ]);
  });

  test("a schedule has its handler's kind, and outlasts a process with other kinds", async () => {
    @Injectable()
    class Reports {
      @JobHandler('report', { kind: 'yearly' })
      @JobSchedule('0 0 1 1 *', { deadline: '1h' })
      yearly(job) {
        return job.kind;
      }
    }
    const other = await b.queue.work('report', kindOf, { kind: 'other' });
    const app = await start({ providers: [Reports] });
    const schedules = a.app.get(ScheduleService);
    await schedules.upsert('made', { queue: defineQueue('report').kind('other'), every: '1000d' });
    expect(await schedules.list()).toMatchObject([
      { name: 'made', kind: 'other' },
      { name: 'report:yearly', kind: 'yearly' },
    ]);
    expect(await queue.result((await schedules.runNow('made')).id)).toBe('other');
    const { id } = await schedules.runNow('report:yearly');
    expect(await queue.result(id)).toBe('yearly');
    expect((await admin.getJob(id)).deadline).toEqual(expect.any(Date));
    await app.close();
    await db.query('select pgqueue.sync_schedules()');
    expect(
      await db.query(`select from pgqueue.schedule where name = 'report:yearly'`),
    ).toHaveLength(1);
    await other.stop();
  });

  test('a subscription on a kind fails the boot', async () => {
    @Injectable()
    class Deaf {
      @JobHandler('deaf', { kind: 'x' })
      @JobSubscription('news')
      hear() {}
    }
    await expect(start({ providers: [Deaf] })).rejects.toMatchObject(
      refusal('INVALID_OPTION', /without a kind/),
    );
  });
});

describe('workers made in code', () => {
  const storedFor = async (name) =>
    db.query(
      `select 'declaration' as at from pgqueue.declaration where name = $1
       ${['policy', 'queue_state', 'lane', 'lane_hint', 'claim'].map((table) => `union select '${table}' from pgqueue.${table} where queue = $1`).join(' ')}`,
      [name],
    );

  test('one that is made in a boot hook starts with the others, and shutdown waits for it', async () => {
    const seen = [];
    const held = gate();
    @Injectable()
    class Early {
      constructor(readonly queue: QueueService) {}
      async onModuleInit() {
        await this.queue.enqueue('early', 1);
        await this.queue.work('early', () => (seen.push('job'), held), { globalConcurrency: 1 });
        await (await this.queue.work('never', kindOf)).stop();
      }
      onApplicationBootstrap() {
        seen.push('booted');
      }
    }
    const app = await start({ providers: [Early] });
    await until(() => seen.length === 2);
    expect(seen).toEqual(['booted', 'job']);
    const draining = app.queue.drain();
    await expect(app.queue.work('late', kindOf)).rejects.toMatchObject(refusal('CLOSED'));
    held.open(undefined);
    await draining.then(app.close);
    expect(await jobs('early')).toMatchObject([{ state: 'completed' }]);
    expect([await storedFor('early'), await storedFor('never')]).toEqual([[], []]);
  });

  test('every stop waits for its own jobs only, spends no attempt, and leaves nothing', async () => {
    const [mine, others] = [gate(), gate()];
    const options = { concurrency: 2, groupConcurrency: 5 };
    const worker = await queue.work('stop', () => mine, { kind: 'mine', ...options });
    const other = await queue.work('stop', () => others, { kind: 'other' });
    const kinds = ['mine', 'other', 'mine'];
    const [first, second, third] = await queue.enqueueMany(
      'stop',
      kinds.map((kind) => ({ payload: 1, kind, group: 'g' })),
    );
    await reaches(second.id, 'running');
    let stopped = 0;
    const stops = times(2, () => worker.stop().then(() => stopped++));
    await until(async () => !(await admin.stats('stop', { kind: 'mine' })).served);
    expect(stopped).toBe(0);
    mine.open(undefined);
    await Promise.all(stops);
    expect([await row(first.id), await row(second.id), await row(third.id)]).toMatchObject([
      { state: 'completed' },
      { state: 'running' },
      { state: 'ready', attempt: 0 },
    ]);
    await admin.cancel(third.id);
    others.open(undefined);
    await other.stop();
    expect(await storedFor('stop')).toEqual([]);
  });

  test("it keeps an operator's pause, and another process's limits", async () => {
    const workers = await Promise.all(
      [a, b].map((app) => app.queue.work('kept', kindOf, { globalConcurrency: 3 })),
    );
    await admin.pause('kept');
    await workers[0].stop();
    expect(await admin.getPolicy('kept')).toMatchObject({ declared: { globalConcurrency: 3 } });
    await workers[1].stop();
    const { paused, declared } = await admin.getPolicy('kept');
    expect([paused, declared]).toEqual([true, {}]);
  });

  test('it can stop itself, and be made again while it stops', async () => {
    const [stopped, held] = [gate(), gate()];
    const worker = await queue.work('again', async () => (stopped.open(await worker.stop()), held));
    const { id } = await queue.enqueue('again', 1);
    await stopped;
    await queue.work('again', (list) => list.map(() => 'new'), { batch: { size: 2 } });
    expect(await run('again', 2)).toBe('new');
    held.open('old');
    await worker.stop();
    expect([(await row(id)).result, await run('again', 3)]).toEqual(['old', 'new']);
  });

  test('setConcurrency takes effect both ways, and no job inherits its context', async () => {
    const caller = new AsyncLocalStorage();
    const runs = [];
    const handle = () => new Promise((end) => runs.push({ end, context: caller.getStore() }));
    await queue.enqueueMany(
      'slots',
      times(5, (payload) => ({ payload })),
    );
    const worker = await caller.run(1, () => queue.work('slots', handle, { concurrency: 1 }));
    await until(() => runs.length === 1);
    caller.run(2, () => worker.setConcurrency(3));
    await until(() => runs.length === 3);
    worker.setConcurrency(1);
    for (const { end } of runs.slice(0, 2)) end();
    await until(
      async () => (await jobs('slots')).filter(({ state }) => state === 'completed').length === 2,
    );
    expect(runs).toHaveLength(3);
    for (const at of [2, 3, 4]) (await until(() => runs[at])).end();
    expect(runs.map(({ context }) => context)).toEqual(times(5, () => undefined));
    for (const bad of [0, 1.5, '2'])
      expect(() => worker.setConcurrency(bad as never)).toThrow(/concurrency/);
    await expect(queue.work('slots', 5 as never)).rejects.toMatchObject(
      refusal('INVALID_OPTION', /handler/),
    );
  });

  test('it gets no job until its limits are stored, and outlasts a lost lease', async () => {
    const app = await start({ lease: '31s' });
    const ids = await queue.enqueueMany('rated', [{ payload: 1 }, { payload: 2 }]);
    const { making } = await a.dataSource.transaction(async (manager) => {
      await manager.query(`select pg_advisory_xact_lock(hashtext('pgqueue:declarations'), 0)`);
      const making = app.queue.work('rated', kindOf, { rateLimit: { max: 1, per: '1h' } });
      await until(() => app.logs.some((line) => line.includes('changed worker')));
      expect(await admin.stats('rated')).toMatchObject({ ready: 2 });
      return { making };
    });
    await making;
    await reaches(ids[0].id, 'completed');
    await app.queue.work('lasting', () => 'ran');
    const retire = 'select pgqueue.retire_process(id) from pgqueue.process where lease_ms = 31000';
    await until(async () => (await db.query<any>(retire))[0]?.retire_process);
    expect(await run('lasting', 1)).toBe('ran');
    expect(await admin.stats('rated')).toMatchObject({ ready: 1, served: true });
  });

  test('with workers: false it runs nothing', async () => {
    const worker = await (await start({ workers: false })).queue.work('off', kindOf);
    expect(await admin.stats('off')).toMatchObject({ served: false });
    worker.setConcurrency(2);
    await worker.stop();
  });

  test('the test helpers run it, by kind, until it is stopped', async () => {
    const Welcome = defineQueue('mail').kind('welcome');
    const module = await Test.createTestingModule({
      imports: [PgQueueTestingModule.forRoot({ database: true }), typeOrm()],
    }).compile();
    const [service, tester] = [module.get(QueueService), module.get(QueueTester)];
    const worker = await service.work(Welcome, () => 'hello');
    await service.enqueue('mail', 1, { kind: 'other' });
    await service.enqueue(Welcome, 2);
    expect(await tester.enqueued(Welcome)).toMatchObject([{ kind: 'welcome', payload: 2 }]);
    expect(await tester.runJobs()).toMatchObject([{ kind: 'welcome', result: 'hello' }]);
    await worker.stop();
    await service.enqueue(Welcome, 3);
    expect(await tester.runJobs()).toEqual([]);
    await module.close();
  });
});

describe("a job's backoff", () => {
  const hoursOf = async (id) =>
    Math.round((+(await reaches(id, 'scheduled')).run_at - Date.now()) / 3_600_000);

  test("it beats the handler's, for steps and SQL readers too", async () => {
    const fail = () => Promise.reject(new Error('No'));
    const handle = (job) => (job.payload ? job.step('one', fail, { maxAttempts: 3 }) : fail());
    await queue.work('backoff', handle, { backoff: () => '9h' });
    for (const [backoff, hours] of [
      [{ type: 'fixed', delay: '3h' }, 3],
      [{ type: 'linear', delay: '5h', max: '2h' }, 2],
      [{ type: 'exponential', delay: '1h', max: '1d' }, 1],
    ] as const) {
      for (const inStep of [false, true])
        expect(await hoursOf((await queue.enqueue('backoff', inStep, { backoff })).id)).toBe(hours);
      const [{ id }] = await db.query<any>(`select pgqueue.enqueue('read', '1', $1::json) as id`, [
        { backoff },
      ]);
      await db.query(`select pgqueue.fail_job(receipt, 'No') from pgqueue.read_jobs('read')`);
      expect(await hoursOf(id)).toBe(hours);
    }
  });

  test.each([
    5,
    () => 1,
    { type: 'fixed' },
    { type: 'other', delay: 1 },
    { type: 'fixed', delay: -1 },
  ])('%p is refused', async (backoff: any) => {
    await expect(queue.enqueue('backoff', 1, { backoff })).rejects.toMatchObject(
      refusal('INVALID_OPTION', /enqueue.backoff/),
    );
    const options = JSON.stringify({ backoff: typeof backoff === 'function' ? [] : backoff });
    await expect(
      db.query(`select pgqueue.enqueue('read', '1', $1::json)`, [options]),
    ).rejects.toThrow(/enqueue.backoff/);
  });
});
