import { defineMessage, defineQueue, PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import { firstValueFrom } from 'rxjs';
import { z } from 'zod';
import { gate, session, times, until } from '../support/index.js';
import { startApp } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, job: jobRow, jobs, reaches } = await jobsHarness();
// The poll is too rare to help, so a test that passes was woken in time.
const { app, queue, dataSource, logs } = await startApp(db, { pollInterval: '1h' });
const admin = app.get(QueueAdmin);

const workers = [];
afterEach(() => Promise.all(workers.splice(0).map((worker) => worker.stop())));
/** Works the queue until the test ends. */
async function serve(name, work, options?) {
  workers.push(await queue.work(name, work, options));
  return workers.at(-1);
}
const run = async (name, payload: unknown = null, how?) =>
  queue.result((await queue.enqueue(name, payload, how)).id);
const receive = (job) => job.receive('go');
const rowsOf = async (table, id, column = 'job_id') =>
  (await db.query(`select from pgqueue.${table} where ${column} = $1`, [id])).length;

describe('messages', () => {
  test.each([{}, { group: 'acme' }, { orderingKey: 'k' }])(
    'resume a parked job with %j, by its key',
    async (options) => {
      await serve('keyed', receive, { maxAttempts: 1 });
      const { id } = await queue.enqueue('keyed', null, { unique: 'u', ...options });
      await reaches(id, 'blocked');
      const job = { queue: 'keyed', key: 'u', group: options['group'] };
      expect(await queue.sendTo(job, 'other', 1)).toBe(true);
      expect(await admin.getJob(id)).toMatchObject({
        state: 'blocked',
        runAt: expect.any(Date),
        waitingFor: [{ kind: 'message', step: 'go', names: ['go'], until: null }],
        unreadCount: 1,
        unreadMessages: [{ name: 'other', payload: 1, sentAt: expect.any(Date) }],
      });
      expect(await queue.sendTo(job, 'go', '\0\ud83d')).toBe(true);
      expect(await queue.result(id)).toEqual({ name: 'go', payload: '\0\ud83d' });
      expect(await queue.sendTo(job, 'go', 2)).toBe(false);
    },
  );

  test('a job that is already parked, with no timeout, can be watched', async () => {
    await serve('awaited', receive);
    const { id } = await queue.enqueue('awaited', null);
    await reaches(id, 'blocked');
    expect(await firstValueFrom(queue.watch(id))).toMatchObject({ state: 'blocked' });
    await queue.sendTo(id, 'go', 1);
    expect(await queue.result(id)).toEqual({ name: 'go', payload: 1 });
  });

  test('parked jobs are counted and listed as blocked, apart from those that sleep', async () => {
    const work = (job) =>
      job.payload === 'nap' ? job.sleep('nap', '2d') : job.receive('go', job.payload);
    await serve('counted', work);
    const made = await queue.enqueueMany('counted', [
      { payload: {} },
      { payload: { timeout: '1d' } },
      { payload: 'nap' },
    ]);
    const ids = made.map(({ id }) => id);
    await Promise.all(
      ['blocked', 'blocked', 'scheduled'].map((state, n) => reaches(ids[n], state)),
    );
    expect(await admin.stats('counted')).toMatchObject({ blocked: 2, scheduled: 1, ready: 0 });
    const listed = async (state?) =>
      (await admin.listJobs({ queue: 'counted', state })).jobs.map(({ id }) => id).sort();
    expect([await listed('blocked'), await listed('scheduled'), await listed()]).toEqual([
      ids.slice(0, 2).sort(),
      [ids[2]],
      [...ids].sort(),
    ]);
    expect([
      await admin.retry(ids[0]),
      await admin.retry(ids[1]),
      await admin.retry(ids[2]),
    ]).toEqual([false, false, true]);
    await reaches(ids[2], 'completed');
  });

  test.each(['read committed', 'repeatable read'])(
    'an open %s transaction that has sent one holds up nothing, and its commit resumes the job',
    async (level) => {
      const [name, entered, leave] = [`open ${level}`, gate(), gate()];
      const work = async (job) => job.payload && (entered.open(), await leave, job.receive('go'));
      await serve(name, work);
      const { id } = await queue.enqueue(name, true);
      await entered;
      const { client, end } = await session(db.directUrl, `begin isolation level ${level}`);
      await client.query(`select pgqueue.send_to($1, 'go', '7', '{"unique": "e"}')`, [id]);
      leave.open();
      await reaches(id, 'blocked');
      expect(await run(name, false)).toBe(false);
      await client.query('commit');
      await end();
      expect(await queue.result(id)).toEqual({ name: 'go', payload: 7 });
    },
  );

  test('one that is rolled back is never received, and leaves its key free', async () => {
    await serve('undone', receive);
    const { id } = await queue.enqueue('undone', null);
    await reaches(id, 'blocked');
    const send = (payload, manager) => queue.sendTo(id, 'go', payload, { unique: 'e', manager });
    await dataSource
      .transaction((manager) => send(1, manager).then(() => Promise.reject(new Error())))
      .catch(() => undefined);
    expect((await jobRow(id)).state).toBe('blocked');
    await dataSource.transaction((manager) => send(2, manager));
    expect((await queue.result(id))['payload']).toBe(2);
  });

  test('one for a job that is locked is received once the lock has gone', async () => {
    await serve('locked', receive);
    const { id } = await queue.enqueue('locked', null);
    await reaches(id, 'blocked');
    const lock = await session(
      db.directUrl,
      `begin; select from pgqueue.job where id = ${id} for update`,
    );
    expect(await queue.sendTo(id, 'go', 1)).toBe(true);
    const hints = `select xid::text as id from pgqueue.job_hint where queue = 'locked'`;
    const [first] = await db.query(hints);
    await until(async () => (await db.query(hints))[0].id !== first.id);
    await lock.end();
    expect((await queue.result(id))['payload']).toBe(1);
  });

  test('racing with their jobs, all are received in order', async () => {
    const work = async (job) => {
      const got = [];
      for (let n = 0; n < 5; n++) got.push((await job.receive(`r${n}`, { names: ['n'] })).payload);
      return got;
    };
    await serve('racing', work);
    const results = times(30, async (index) => {
      const { id } = await queue.enqueue('racing', null);
      for (let n = 0; n < 5; n++) {
        if ((index + n) % 3) await queue.sendTo(id, 'n', n);
        else await dataSource.transaction((manager) => queue.sendTo(id, 'n', n, { manager }));
      }
      return queue.result(id);
    });
    expect(await Promise.all(results)).toEqual(times(30, () => [0, 1, 2, 3, 4]));
  });

  test('past the limit they are refused with nothing written, and they go with their job', async () => {
    const { id } = await queue.enqueue('unread', null);
    const send = (n, manager?) => queue.sendTo(id, 'n', n, { unique: `${n}`, manager });
    await Promise.all(times(9990, (n) => send(n)));
    await dataSource.transaction(async (manager) => {
      const read = `select sum(pg_stat_get_xact_tuples_returned(oid))::int as rows
        from pg_class where relname in ('message', 'message_pkey', 'message_backlog')`;
      const [before] = await manager.query(read);
      for (let n = 9990; n < 10_000; n++) await send(n, manager);
      // The backlog is not counted for each.
      expect((await manager.query(read))[0].rows - before.rows).toBeLessThan(1000);
      await expect(queue.sendTo(id, 'n', 0, { unique: 'new', manager })).rejects.toMatchObject(
        refusal('BACKLOG_FULL', /10000 unread/),
      );
      expect(await queue.sendTo(id, 'n', 0, { unique: '0', manager })).toBe(false);
    });
    await expect(db.query(`select pgqueue.send_to(${id}, 'n', '0')`)).rejects.toMatchObject({
      detail: 'BACKLOG_FULL',
    });
    expect([await rowsOf('message', id), await rowsOf('message_key', id)]).toEqual([
      10_000, 10_000,
    ]);
    await admin.delete(id);
    expect([await rowsOf('message', id), await rowsOf('message_key', id)]).toEqual([0, 0]);
  });

  test('one from SQL that its schema rejects is set aside, and the wait goes on', async () => {
    const Go = defineMessage('go', { schema: z.number() });
    await serve('typed', (job) => job.receive(Go));
    const { id } = await queue.enqueue('typed', null, { unique: 'k' });
    await db.query(`select pgqueue.send_to(pgqueue.job_by_key('typed', 'k'), 'go', '"x"'::jsonb)`);
    await until(() => logs.some((line) => /set a message aside.*expected number/.test(line)));
    await reaches(id, 'blocked');
    await queue.sendTo(id, Go, 7);
    expect(await queue.result(id)).toEqual({ name: 'go', payload: 7 });
    expect((await admin.getJob(id)).unreadMessages).toMatchObject([
      { payload: 'x', misfit: expect.stringMatching(/expected number/) },
    ]);
    await expect(
      db.query(`select pgqueue.send_to(1, 'go', '1', '{"uniqe": "x"}')`),
    ).rejects.toThrow(/unique/);
  });

  test('SQL sends by a key, and can make the job', async () => {
    const work = async (job) => [
      job.payload,
      job.group,
      job.meta,
      (await job.receive('a')).payload,
      (await job.receive('b')).payload,
    ];
    await serve('digest', work);
    const send = async (name, options) =>
      (
        await db.query(`select pgqueue.send_to_key('digest', 'k', $1, '7', $2) as sent`, [
          name,
          { group: 'g', ...options },
        ])
      )[0].sent;
    const orEnqueue = { payload: { n: 1 }, meta: { by: 'sql' } };
    expect([await send('a', {}), await send('a', { orEnqueue })]).toEqual([false, true]);
    const [{ id }] = await db.query(`select pgqueue.job_by_key('digest', 'k', 'g')::text as id`);
    expect(await send('b', { orEnqueue })).toBe(true);
    expect(await queue.result(id)).toEqual([{ n: 1 }, 'g', { by: 'sql' }, 7, 7]);
    for (const wrong of [{}, 1, { payload: 1, unique: 'x' }, { payload: 1, priority: 'high' }])
      await expect(send('a', { orEnqueue: wrong })).rejects.toThrow(/send_to_key\.orEnqueue/);
  });
});

describe('children', () => {
  test('show their progress, and are listed and inherit from their parent', async () => {
    const last = gate();
    const child = async ({ payload }) => {
      if (payload === 1) throw new PermanentError('no');
      if (payload === 2) await last;
    };
    const parent = (job) =>
      job.children(
        'all',
        times(3, (n) => ({ queue: 'shown child', payload: n, tags: ['own'] })),
      );
    await serve('shown', parent);
    await serve('shown child', child);
    const { id } = await queue.enqueue('shown', null, {
      group: 'acme',
      meta: { a: 'b' },
      tags: ['user:7'],
    });
    const seen = [];
    queue.watch(id).subscribe(({ children }) => seen.push(children));
    const children = { total: 3, completed: 1, dead: 1, cancelled: 0 };
    await until(() => seen.some((one) => one?.completed === 1 && one.dead === 1));
    await reaches(id, 'blocked');
    expect(await admin.getJob(id)).toMatchObject({
      children,
      waitingFor: [{ kind: 'children', step: 'all' }],
    });

    const first = await admin.listJobs({ parent: id, limit: 2 });
    const rest = await admin.listJobs({ parent: id, cursor: first.cursor });
    const inherited = { parentId: id, group: 'acme', meta: { a: 'b' }, tags: ['own', 'user:7'] };
    expect([...first.jobs, ...rest.jobs]).toMatchObject(
      times(3, (payload) => ({ payload, ...inherited })),
    );
    expect((await admin.listJobs({ parent: id, state: 'dead' })).jobs).toMatchObject([
      { payload: 1 },
    ]);
    last.open();
    await queue.result(id);
  });

  test('reach a watch that begins before their end has committed', async () => {
    const spec = { queue: 'unserved', payload: null };
    await serve('late', (job) => job.children('all', [spec, spec]));
    const { id } = await queue.enqueue('late', null);
    await reaches(id, 'blocked');
    const [child] = (await admin.listJobs({ parent: id })).jobs;
    // At this level the child's end does not lock its parent, as it does not for one that runs.
    const ending = await session(db.directUrl, 'begin isolation level repeatable read');
    await ending.client.query('select pgqueue.cancel_jobs($1)', [[child.id]]);
    const cancelled = [];
    const watch = queue.watch(id).subscribe(({ children }) => cancelled.push(children.cancelled));
    await until(() => cancelled.length > 0);
    await ending.client.query('commit');
    await until(() => cancelled.length > 1);
    watch.unsubscribe();
    await ending.end();
    expect(cancelled).toEqual([0, 1]);
  });

  test('many end in order whatever their keepFor, and leave nothing behind', async () => {
    const parent = async (job) => {
      const outcomes = await job.children(
        'all',
        times(3000, (n) => ({ queue: 'many child', payload: n })),
      );
      done.open(outcomes.map(({ result }) => result.n));
    };
    const done = gate();
    const child = ({ payload }) => ({ n: payload, pad: 'x'.repeat(2000) });
    await serve('many', parent, { keepFor: 0 });
    await serve('many child', child, { keepFor: 0 });
    const { id } = await queue.enqueue('many', null);
    expect(await done).toEqual(times(3000, (n) => n));
    await until(async () => !(await jobRow(id)));
    const left = [
      rowsOf('step', id),
      rowsOf('wait', id),
      rowsOf('child_outcome', id, 'parent_id'),
      rowsOf('child_count', id, 'parent_id'),
    ];
    expect(await Promise.all(left)).toEqual([0, 0, 0, 0]);
  });

  test('are cancelled with their parent, also one that is locked just then', async () => {
    const parent = (job) =>
      job.children(
        'all',
        times(2, () => ({ queue: 'idle child', payload: null, delay: '1d' })),
      );
    await serve('idle', parent);
    await serve('idle child', () => undefined);
    const { id } = await queue.enqueue('idle', null);
    await reaches(id, 'blocked');
    const [free, held] = await jobs('idle child');
    const lock = await session(
      db.directUrl,
      `begin; select from pgqueue.job where id = ${held.id} for update`,
    );
    await admin.cancel(id);
    expect((await jobRow(free.id)).state).toBe('cancelled');
    await lock.end();
    await reaches(held.id, 'cancelled');
  });

  test('are refused past the limits, with none made', async () => {
    const deep = async (job) => {
      const [outcome] = await job.children('down', [{ queue: 'deep', payload: null }]);
      return outcome.result ?? outcome.error;
    };
    const wide = (job) =>
      job.children(
        'wide',
        times(job.payload, () => ({ queue: 'never', payload: null, tags: ['one more'] })),
      );
    await serve('deep', deep);
    await serve('wide', wide);
    expect(await run('deep')).toMatch(/"down".*32 levels/);
    expect(await jobs('deep')).toHaveLength(33);
    await expect(run('wide', 100_001)).rejects.toThrow(/"wide".*100000 children/);
    await expect(run('wide', 1, { tags: times(20, String) })).rejects.toThrow(/20 tags/);
    expect(await jobs('never')).toEqual([]);
  });
});

describe('compensation', () => {
  const compensated = (admin, id, state = 'completed') =>
    until(async () => {
      const { compensation } = await admin.getJob(id);
      return compensation?.state === state && compensation;
    });

  test.each(['timeout', 'cancel', 'failure beside it'])(
    'covers a step that finishes after a %s',
    async (cause) => {
      const [undone, entered] = [[], gate()];
      const work = (job) => {
        const aborted = new Promise((resolve) => job.signal.addEventListener('abort', resolve));
        const charge = async () => {
          entered.open();
          await (cause === 'failure beside it' ? db.query('select pg_sleep(0.05)') : aborted);
          return 'charged';
        };
        const other = () => cause === 'failure beside it' && Promise.reject(new Error('no'));
        return Promise.all([
          job.step('charge', charge, { compensate: (result) => undone.push(result) }),
          job.step('other', other),
        ]);
      };
      await serve(cause, work, { maxAttempts: 1, timeout: cause === 'timeout' ? 300 : false });
      const { id } = await queue.enqueue(cause, null);
      await entered;
      if (cause === 'cancel') await admin.cancel(id);
      expect(await compensated(admin, id)).toMatchObject({
        steps: [{ name: 'charge', state: 'done' }],
        error: null,
      });
      expect(undone).toEqual(['charged']);
      await expect(admin.retry(id)).rejects.toMatchObject(refusal('INVALID_STATE', /compensat/));
    },
  );

  test('covers a step that commits just as another is found to have nothing to undo', async () => {
    const [failed, committing, undone] = [gate(), gate(), []];
    const compensate = (result) => undone.push(result);
    const book = async (manager) => {
      await failed;
      return manager.query('insert into seat values (1)').then(() => 'booked');
    };
    await serve('spared', async (job) => {
      await Promise.all([
        job
          .step('card', () => Promise.reject(new Error('no')), { compensate })
          .catch(async () => (failed.open(), await committing, job.step('wallet', () => 1))),
        job.step('book', book, { transaction: true, compensate }),
      ]);
      throw new PermanentError('no');
    });
    // The step's commit waits for this transaction.
    await db.query('create table seat (id integer unique deferrable initially deferred)');
    const rival = await session(db.directUrl, 'begin; insert into seat values (1)');
    const blocked = `select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`;
    const { id } = await queue.enqueue('spared', null);
    await until(async () => (await db.query(blocked)).length === 1);
    committing.open();
    await until(async () => (await db.query(blocked)).length === 2);
    await rival.end();
    await reaches(id, 'dead');
    expect((await admin.getJob(id)).compensation).not.toBeNull();
    await compensated(admin, id);
    expect(undone).toEqual(['booked']);
  });

  test('follows a crash in the last attempt', async () => {
    const undone = [];
    const work = async (job) => {
      await job.step('charge', () => job.idempotencyKey, {
        compensate: (key) => undone.push(key === job.idempotencyKey),
      });
      await job.receive('go');
    };
    await serve('crash', work, { maxAttempts: 1 });
    const { id } = await queue.enqueue('crash', null);
    await reaches(id, 'blocked');
    // What a rescue does with a job whose process has died.
    await db.query(`update pgqueue.job set process_id = 9999, ticket = 1, attempt = 1 where id = ${id};
      select pgqueue.return_jobs(9999, '{1}', '{"${id}": {"crashed": true, "error": {"message": "lost"}}}')`);
    await compensated(admin, id);
    expect([(await jobRow(id)).state, undone]).toEqual(['dead', [true]]);
  });

  test('outlives a deleted job, runs before the next of its ordering key, and leaves nothing', async () => {
    const ran = [];
    const work = async (job) => {
      if (!job.payload) return void ran.push('next');
      await job.step('a', () => 1, {
        transaction: true,
        compensate: (_, manager) => manager.query('select 1').then(() => ran.push('undo')),
      });
      await job.receive('go');
    };
    await serve('deleted', work);
    const { id } = await queue.enqueue('deleted', true, { orderingKey: 'k', group: 'g' });
    await reaches(id, 'blocked');
    const next = await queue.enqueue('deleted', false, { orderingKey: 'k', group: 'g' });
    await admin.delete(id);
    await queue.result(next.id);
    expect(ran).toEqual(['undo', 'next']);
    expect([await rowsOf('step', id), await rowsOf('compensation', id)]).toEqual([0, 0]);
  });

  test('that fails for good is a dead job, which can be retried', async () => {
    const ran = [];
    let isBroken = true;
    const work = async (job) => {
      await job.step('a', () => 1, { compensate: () => ran.push('a') });
      await job.step('b', () => 1, {
        compensate: () => (isBroken ? Promise.reject(new PermanentError('down')) : ran.push('b')),
      });
      throw new PermanentError('no');
    };
    await serve('stuck', work);
    const { id } = await queue.enqueue('stuck', null);
    const { jobId, ...shown } = await compensated(admin, id, 'dead');
    expect(shown).toMatchObject({
      steps: [
        { name: 'b', state: 'pending' },
        { name: 'a', state: 'done' },
      ],
      error: { message: 'down' },
    });
    expect(await admin.getJob(jobId)).toMatchObject({ state: 'dead', compensatesId: id });
    isBroken = false;
    await admin.retry(jobId);
    await compensated(admin, id);
    expect(ran).toEqual(['a', 'b']);
  });

  test('that is retried by hand holds back the next job with its unique key', async () => {
    const [leave, failures] = [gate(), [new PermanentError('not yet')]];
    const compensate = () => (failures.length > 0 ? Promise.reject(failures.pop()) : leave);
    const work = async (job) =>
      job.payload && (await job.step('take', () => 1, { compensate }), job.receive('go'));
    await serve('revived', work);
    const { id } = await queue.enqueue('revived', true, { unique: 'u' });
    await reaches(id, 'blocked');
    await admin.cancel(id);
    const { jobId } = (await admin.getJob(id)).compensation;
    await reaches(jobId, 'dead');
    await admin.retry(jobId);
    const next = await queue.enqueue('revived', false, { unique: 'u' });
    const seen = await admin.getJob(next.id);
    leave.open();
    expect(seen).toMatchObject({ state: 'blocked', blockedBy: [{ reason: 'unique', id: jobId }] });
    expect(await queue.result(next.id)).toBe(false);
  });

  test.each([{}, { globalConcurrency: 1, rateLimit: { max: 2, per: '1h' } }])(
    'is left to a handler by a reader, with %j',
    async (limits) => {
      const name = `read ${Object.keys(limits).length}`;
      const undone = gate();
      const work = async (job) => {
        await job.step('take', () => 1, { compensate: () => undone.open() });
        await job.receive('go');
      };
      const first = await serve(name, work);
      const { id } = await queue.enqueue(name, 'undo me');
      await reaches(id, 'blocked');
      await first.stop();

      await admin.setLimits(name, limits);
      await admin.cancel(id);
      await queue.enqueue(name, 'new');
      const read = () => db.query('select * from pgqueue.read_jobs($1)', [name]);
      const [taken] = await until(async () => read().then((rows) => rows.length > 0 && rows));
      expect(taken.payload).toBe('new');
      await db.query('select pgqueue.complete_job($1)', [taken.receipt]);
      expect(await db.query('select from pgqueue.claim where process_id < 0')).toEqual([]);
      expect(await jobRow((await admin.getJob(id)).compensation.jobId)).toMatchObject({
        attempt: 0,
      });

      await serve(name, work);
      await undone;
    },
  );
});

test('a retry by hand gives new attempts to the step that a job died of', async () => {
  let tries = 0;
  const call = () => (++tries <= 2 ? Promise.reject(new Error('down')) : tries);
  await serve('renewed', (job) => job.step('call', call, { maxAttempts: 2, backoff: () => '1d' }));
  const { id } = await queue.enqueue('renewed', null);
  await reaches(id, 'scheduled');
  expect(await admin.getJob(id)).toMatchObject({
    waitingFor: [{ kind: 'retry', step: 'call' }],
    stepFailures: [{ step: 'call', attempts: 1, error: { message: 'down' } }],
  });
  await admin.retry(id);
  await reaches(id, 'dead');
  await admin.retry(id);
  expect(await queue.result(id)).toBe(3);
});

test('a job keeps its first version, and a lower one leaves it alone', async () => {
  const ran = [];
  const on = (version) =>
    serve('versions', (job) => (ran.push([version, job.version]), receive(job)), {
      version,
      maxAttempts: 1,
    });
  const parkOn = async (version) => {
    const worker = await on(version);
    const { id } = await queue.enqueue('versions', null);
    await reaches(id, 'blocked');
    await worker.stop();
    return id;
  };
  const ids = [await parkOn(1), await parkOn(2)];
  const old = await on(1);
  await queue.sendTo(ids[1], 'go', null);
  await reaches(ids[1], 'scheduled');
  await old.stop();
  await on(3);
  await queue.result(ids[1]);
  await queue.sendTo(ids[0], 'go', null);
  await queue.result(ids[0]);
  expect(ran).toEqual([
    [1, 1],
    [2, 2],
    [3, 2],
    [3, 1],
  ]);
});

describe("a payload's schema", () => {
  test('that makes an instance does so in each replay, and cannot refuse a job in flight', async () => {
    class Order {}
    let isStrict = false;
    const schema = z
      .number()
      .refine(() => !isStrict)
      .transform(() => new Order());
    const work = async (job) => {
      await job.receive('one');
      const isOrder = await job.step(
        'look',
        () => ((isStrict = true), job.payload instanceof Order),
      );
      await job.receive('two');
      return isOrder;
    };
    await serve(defineQueue('orders', { schema }), work, { maxAttempts: 1 });
    const { id } = await queue.enqueue('orders', 1);
    for (const step of ['one', 'two']) {
      await until(async () => {
        const { state, waitingFor } = await admin.getJob(id);
        return state === 'blocked' && waitingFor[0]?.step === step;
      });
      await queue.sendTo(id, step, null);
    }
    expect(await queue.result(id)).toBe(true);
  });
});
