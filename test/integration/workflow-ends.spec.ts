import { type Job, PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import { brokenInvariants, createDatabase, gate, session, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { refusal } from './jobs-harness.js';

// What happens around a workflow's end: deadlines, unread messages, children and undoing.

type Work = (job: Job<{ work: number }>) => unknown;
const works: Work[] = [];
/** A payload that makes a job do this. */
const doing = (work: Work) => ({ work: works.push(work) - 1 });
const run = (job: Job<{ work: number }>) => works[job.payload.work](job);

const db = await createDatabase();
const { app, queue, logs, dataSource } = await startApp(db, {
  pollInterval: '1h',
  providers: [
    handler('main', run, { concurrency: 20, backoff: () => 86_400_000 }),
    handler('unkept', run, { concurrency: 20, keepFor: 0, keepDeadFor: 0 }),
    handler('narrow', run, { concurrency: 1 }),
    handler('paused', run),
  ],
});
const admin = app.get(QueueAdmin);

const soon = <T>(condition: () => T | Promise<T>) =>
  until(condition, { interval: 10, timeout: 15_000 });
const stateOf = async (id) => (await admin.getJob(id))?.state;
const reaches = (id, state?) => soon(async () => (await stateOf(id)) === state);
const begin = async (work: Work, options = {}, name = 'main') =>
  (await queue.enqueue(name, doing(work), options)).id;
const fail = (): never => {
  throw new PermanentError('planned');
};
const park = (job: Job) => job.receive('go');
const aborted = ({ signal }) =>
  new Promise((done) => (signal.aborted ? done(0) : signal.addEventListener('abort', done)));
const child = (work: Work, options = {}) => ({ queue: 'main', payload: doing(work), ...options });
const childrenOf = async (parent, count = 1) =>
  soon(async () => {
    const { jobs } = await admin.listJobs({ parent });
    return jobs.length === count && jobs.map(({ id }) => id).sort((a, b) => +a - +b);
  });
/** Takes a step whose undo is noted in `events`. */
const book = (job: Job, events: string[], name: string, undo?: () => unknown) =>
  job.step(name, () => void events.push(name), {
    compensate: async () => (await undo?.(), events.push(`undo ${name}`)),
  });
const undoOf = (id) => soon(async () => (await admin.getJob(id))?.compensation?.jobId);
const undone = (id) =>
  soon(async () => (await admin.getJob(id))?.compensation?.state === 'completed');
const prune = () =>
  db.query(
    `select pgqueue.prune(t, null, 'infinity') from unnest('{flow,dead,archive}'::text[]) t`,
  );
const inTransaction = async () => {
  const runner = dataSource.createQueryRunner();
  await runner.startTransaction();
  return {
    manager: runner.manager,
    commit: () => runner.commitTransaction().finally(() => runner.release()),
  };
};
const hintsAreRead = () =>
  soon(async () => (await db.query('table pgqueue.job_hint')).length === 0);
const logged = (id) =>
  soon(() => logs.find((line) => line.includes(`Job ${id} `) && line.includes('unread')));

describe('a deadline', () => {
  const expired = async (id) => {
    await reaches(id, 'dead');
    const { errors, deadline, endedAt } = await admin.getJob(id);
    expect(errors.filter(({ code }) => code === 'JOB_EXPIRED')).toEqual([errors.at(-1)]);
    expect(+endedAt).toBeGreaterThanOrEqual(+deadline);
  };

  test('ends a job in every state, and undoes it', async () => {
    const deadline = '1500ms';
    const events: string[] = [];
    const never = () => events.push('ran');
    const slot = gate<void>();
    await begin(() => slot, {}, 'narrow');
    await admin.pause('paused');
    await begin(park, { orderingKey: 'o' });
    const booked = (name, then: Work) =>
      begin(async (job) => (await book(job, events, name), then(job)), { deadline });
    const flow = await queue.enqueueFlow({
      first: child(park),
      second: child(never, { after: ['first'], deadline }),
    });
    const parent = await begin((job) => job.children('all', [child(park, { deadline })]));
    const [{ id: fromSql }] = await db.query(
      `select pgqueue.enqueue('nobody', '1', '{"deadline": "1s"}')::text as id`,
    );
    const workflows = [
      await booked('parked', park),
      await booked('asleep', (job) => job.sleep('nap', '1d')),
      await booked('retrying', () => Promise.reject(new Error('planned'))),
      await booked(
        'running',
        async (job) => (await aborted(job), events.push(job.signal.reason.code)),
      ),
    ];
    const others = [
      await begin(never, { deadline: new Date(0) }),
      await begin(never, { deadline, delay: '1d', group: 'g' }),
      await begin(never, { deadline, orderingKey: 'o' }),
      await begin(never, { deadline }, 'narrow'),
      await begin(never, { deadline }, 'paused'),
      ...(await childrenOf(parent)),
    ];
    await Promise.all([...workflows, ...others, flow.second, fromSql].map(expired));
    await Promise.all(workflows.map(undone));
    expect(events.filter((event) => /undo|ran|JOB/.test(event)).sort()).toEqual([
      'JOB_EXPIRED',
      'undo asleep',
      'undo parked',
      'undo retrying',
      'undo running',
    ]);
    expect(await queue.result(parent)).toMatchObject([
      { state: 'dead', error: expect.stringMatching(/deadline/) },
    ]);
    slot.open();
    await admin.resume('paused');

    // A retry drops the deadline, and keeps the flow's order.
    await admin.retry(flow.second);
    expect(await admin.getJob(flow.second)).toMatchObject({ state: 'blocked', deadline: null });
    await queue.sendTo(flow.first, 'go', 1);
    await reaches(flow.second, 'completed');
  });

  test('that is still ahead survives a retry, and a replacement brings its own', async () => {
    const deadline = new Date(Date.now() + 86_400_000);
    const id = await begin(fail, { deadline });
    await reaches(id, 'dead');
    await admin.retry(id);
    expect(await admin.getJob(id)).toMatchObject({ deadline });
    const waiting = await begin(fail, { deadline: deadline.toISOString(), unique: 'd' }, 'nobody');
    await begin(fail, { unique: { key: 'd', replace: true } }, 'nobody');
    expect(await admin.getJob(waiting)).toMatchObject({ deadline: null });
  });

  test('keeps an expired job from a SQL reader', async () => {
    const { client, end } = await session(db.directUrl, 'begin');
    await client.query(
      `select pgqueue.enqueue('read', '1', '{"deadline": "2020-01-01T00:00:00Z"}'), pgqueue.enqueue('read', '2')`,
    );
    expect(
      (await client.query(`select payload from pgqueue.read_jobs('read', max_jobs => 2)`)).rows,
    ).toEqual([{ payload: 2 }]);
    expect(
      (await client.query(`select state from pgqueue.jobs where queue = 'read' order by id`))
        .rows[0],
    ).toEqual({ state: 'dead' });
    await end();
  });

  test.each([-1, 'soon', '2030-02-30T00:00:00Z', {}])('is not %j', async (deadline) => {
    await expect(begin(fail, { deadline })).rejects.toMatchObject(
      refusal('INVALID_OPTION', /deadline/),
    );
    await expect(
      db.query(`select pgqueue.enqueue('main', '1', $1::json)`, [JSON.stringify({ deadline })]),
    ).rejects.toThrow(/deadline/);
  });
});

describe('a message', () => {
  test.each(['main', 'unkept'])(
    'sent during the last step in %s is shown and logged',
    async (name) => {
      const [inStep, sent] = [gate<void>(), gate<void>()];
      const id = await begin((job) => job.step('last', () => (inStep.open(), sent)), {}, name);
      await inStep;
      expect(await queue.sendTo(id, 'late', 'secret')).toBe(true);
      sent.open();
      expect(await logged(id)).toMatch(/the message "late"/);
      expect(await admin.getJob(id)).toMatchObject({
        state: 'completed',
        unreadMessages: [{ name: 'late', payload: 'secret' }],
      });
      expect(logs.join()).not.toContain('secret');
    },
  );

  test('for a waiting job in a paused queue goes to its replacement', async () => {
    const old = await begin(park, { unique: 'r' }, 'paused');
    await reaches(old, 'blocked');
    await admin.pause('paused');
    await queue.sendTo(old, 'go', 1);
    const id = await begin(park, { unique: { key: 'r', replace: true } }, 'paused');
    await admin.resume('paused');
    expect(await queue.result(id)).toEqual({ name: 'go', payload: 1 });
  });

  test('waits for the retry of a dead job, whether it came before the death or after', async () => {
    let isMended = false;
    const sent = gate<void>();
    const id = await begin(
      async (job) =>
        isMended ? [await job.receive('a'), await job.receive('b')] : sent.then(fail),
      { unique: 'dead' },
    );
    await queue.sendTo(id, 'a', 1);
    sent.open();
    await reaches(id, 'dead');
    expect(await queue.sendTo({ queue: 'main', key: 'dead' }, 'b', 2)).toBe(true);
    isMended = true;
    await admin.retry(id);
    expect(await queue.result(id)).toMatchObject([{ payload: 1 }, { payload: 2 }]);
  });

  test('is refused by an undone job, and by the job that undoes it', async () => {
    const hold = gate<void>();
    const id = await begin((job) => book(job, [], 'a', () => hold).then(fail));
    const undo = await undoOf(id);
    expect([await queue.sendTo(id, 'go', 1), await queue.sendTo(undo, 'go', 1)]).toEqual([
      false,
      false,
    ]);
    hold.open();
  });

  test.each(['main', 'unkept'])(
    'whose transaction overlaps a replacement in %s reaches the new job',
    async (name) => {
      const [running, hold] = [gate<void>(), gate<void>()];
      const old = await begin(
        (job) => job.step('a', () => (running.open(), hold)),
        { unique: 'overlap' },
        name,
      );
      await running;
      const { manager, commit } = await inTransaction();
      await queue.sendTo({ queue: name, key: 'overlap' }, 'go', 1, { manager });
      const got = gate();
      await begin(
        (job) => park(job).then(got.open),
        { unique: { key: 'overlap', replace: true } },
        name,
      );
      hold.open();
      await soon(async () => (await stateOf(old)) !== 'running');
      await commit();
      expect(await got).toEqual({ name: 'go', payload: 1 });
    },
  );

  test('that is sent while a job replaces itself reaches its next round', async () => {
    const [replaced, sent, got] = [gate<void>(), gate<void>(), gate()];
    const next = () =>
      begin((job) => park(job).then(got.open), { unique: { key: 'round', replace: true } });
    const round = async (job) => {
      await job.step('bill', () => 1);
      return job.completeWith(() => next().then(() => (replaced.open(), sent)));
    };
    await begin(round, { unique: 'round' });
    await replaced;
    // As on a busy queue, no claim reads the hint before the round has ended.
    const claims = await session(
      db.directUrl,
      `select pg_advisory_lock(hashtext('pgqueue:queue'), hashtext('main'))`,
    );
    expect(await queue.sendTo({ queue: 'main', key: 'round' }, 'go', 1)).toBe(true);
    sent.open();
    await soon(
      async () =>
        (await db.query(`select from pgqueue.jobs where key = 'round' and ended_at is not null`))
          .length,
    );
    await claims.end();
    expect(await got).toEqual({ name: 'go', payload: 1 });
  });

  test('whose transaction overlaps a delete is logged, and shown by another job', async () => {
    const id = await begin(park, { delay: '1d' });
    const { manager, commit } = await inTransaction();
    await queue.sendTo(id, 'go', 1, { manager, unique: 'once' });
    await admin.delete(id);
    await commit();
    const [, keeperId] = /job (\d+) shows/.exec(await logged(id));
    expect(await admin.getJob(keeperId)).toMatchObject({
      state: 'cancelled',
      meta: { unreadOf: id },
      unreadMessages: [{ name: 'go', payload: 1 }],
    });
    await expect(admin.retry(keeperId)).rejects.toThrow();
    await hintsAreRead();
    expect(await brokenInvariants(db)).toEqual([]);
  });

  test('for a cancelled job does not reach the next one with its key', async () => {
    const address = { queue: 'nobody', key: 'next' };
    const old = await begin(park, { unique: 'next' }, 'nobody');
    await dataSource.transaction((manager) => queue.sendTo(address, 'go', 1, { manager }));
    await admin.cancel(old);
    const id = await begin(park, { unique: 'next' }, 'nobody');
    await db.query(`select pgqueue.tend_idle_queues('infinity')`);
    expect([(await admin.getJob(old)).unreadCount, (await admin.getJob(id)).unreadCount]).toEqual([
      1, 0,
    ]);
  });
});

describe('orEnqueue', () => {
  const jobsOf = (key) =>
    db.query(`select id::text, state, "group", tags from pgqueue.jobs where key = $1 order by 1`, [
      key,
    ]);
  const allEnded = (key) =>
    soon(async () =>
      (await jobsOf(key)).every(({ state }) => /completed|dead|cancelled/.test(state)),
    );

  test.each(['main', 'unkept'])(
    'gives each message to one job of %s, however their ends fall',
    async (name) => {
      const got: unknown[] = [];
      const payload = doing(async (job) => {
        const { payload } = await job.receive('event');
        await job.step('note', () => void got.push(payload));
      });
      const send = (n, manager?) =>
        queue.sendTo({ queue: name, key: 'digest', group: 'g' }, 'event', n, {
          orEnqueue: { payload, tags: ['t'] },
          manager,
        });
      const sent = await Promise.all(
        times(12, (n) => (n % 3 ? send(n) : dataSource.transaction((manager) => send(n, manager)))),
      );
      expect(sent).not.toContain(false);
      await soon(() => got.length >= 12);
      await allEnded('digest');
      expect(got.sort((a: number, b: number) => a - b)).toEqual(times(12, (n) => n));
      for (const job of await jobsOf('digest'))
        expect(job).toMatchObject({ group: 'g', tags: ['t'] });
    },
  );

  test.each(['main', 'unkept'])(
    'makes a job in %s if the last ends while the transaction is open',
    async (name) => {
      const [hold, got] = [gate<void>(), gate()];
      const old = await begin(() => hold, { unique: { key: 'open', for: '1d' } }, name);
      const { manager, commit } = await inTransaction();
      const orEnqueue = { payload: doing((job) => park(job).then(got.open)) };
      await queue.sendTo({ queue: name, key: 'open' }, 'go', 1, { manager, orEnqueue });
      hold.open();
      await reaches(old, name === 'main' ? 'completed' : undefined);
      await commit();
      expect(await got).toEqual({ name: 'go', payload: 1 });
    },
  );

  test('holds up no end while an open transaction has the key', async () => {
    const [running, hold, got] = [gate<void>(), gate<void>(), gate()];
    const old = await begin(() => (running.open(), hold), { unique: 'held' });
    await running;
    const orEnqueue = {
      payload: doing(async (job) => got.open([await job.receive('a'), await job.receive('b')])),
    };
    await queue.sendTo({ queue: 'main', key: 'held' }, 'a', 1, { orEnqueue });
    await admin.cancel(old);
    const { manager, commit } = await inTransaction();
    await queue.sendTo({ queue: 'main', key: 'held' }, 'b', 2, { orEnqueue, manager });
    hold.open();
    await soon(async () => (await admin.getJob(old)).endedAt);
    await commit();
    expect(await got).toMatchObject([{ payload: 1 }, { payload: 2 }]);
  });

  test('stops after three jobs that ignore the message, and makes none for a repeat', async () => {
    const send = () =>
      queue.sendTo({ queue: 'main', key: 'deaf' }, 'go', 1, {
        unique: 'u',
        orEnqueue: { payload: doing(() => 1) },
      });
    expect(await send()).toBe(true);
    const jobs = await soon(async () => (await jobsOf('deaf')).length === 3 && jobsOf('deaf'));
    await logged(Math.max(...jobs.map(({ id }) => +id)));
    expect(await send()).toBe(false);
    expect(await jobsOf('deaf')).toHaveLength(3);
  });

  test('does not bring a deleted job back', async () => {
    await queue.sendTo({ queue: 'nobody', key: 'erased' }, 'go', 1, {
      orEnqueue: { payload: 1, tags: ['erased'] },
    });
    expect(await admin.deleteMany({ tag: 'erased' })).toBe(1);
    expect(await jobsOf('erased')).toEqual([]);
  });

  test.each([
    ['1', { payload: 1 }, /queue, key/],
    [{ queue: 'main', key: 'k' }, {}, /payload/],
    [{ queue: 'main', key: 'k' }, { payload: 1, unique: 'other' }, /first argument/],
  ])('refuses %j with %j', async (job, orEnqueue, message) => {
    await expect(queue.sendTo(job, 'go', 1, { orEnqueue } as never)).rejects.toMatchObject(
      refusal('INVALID_OPTION', message),
    );
  });
});

describe('children', () => {
  test('with failFast answer at the first failure, although a cancelled one still runs', async () => {
    const [running, hold] = [gate<void>(), gate<void>()];
    const id = await begin(async (job) => {
      const jobs = [
        child(() => running.then(fail)),
        child(() => (running.open(), hold)),
        child(park),
        child(() => 1, { delay: '1d' }),
      ];
      const outcomes = await job.children('all', jobs, { failFast: true });
      await park(job);
      return outcomes.map(({ state }) => state);
    });
    await soon(
      async () =>
        (await admin.getJob(id)).waitingFor[0]?.kind === 'message' &&
        (await stateOf(id)) === 'blocked',
    );
    await queue.sendTo(id, 'go', 1);
    expect(await queue.result(id)).toEqual(['dead', 'cancelled', 'cancelled', 'cancelled']);
    hold.open();
  });

  test('answer only once a dead one has been undone', async () => {
    const events: string[] = [];
    const hold = gate<void>();
    const id = await begin(async (job) => {
      await job.children('all', [child((job) => book(job, events, 'seat', () => hold).then(fail))]);
      events.push('answered');
    });
    await reaches(await undoOf((await childrenOf(id))[0]), 'running');
    await reaches(id, 'blocked');
    hold.open();
    await queue.result(id);
    expect(events).toEqual(['seat', 'undo seat', 'answered']);
  });

  test('are undone before their parent, at any depth, and compensate gets how they ended', async () => {
    const events: string[] = [];
    const [running, hold] = [gate<void>(), gate<void>()];
    const grandchild = child(async (job) => {
      await book(job, events, 'seat');
      running.open();
      await hold;
    });
    let got;
    const id = await begin(async (job) => {
      await book(job, events, 'charge');
      await job.children(
        'all',
        [child(() => 'done'), child((job) => job.children('inner', [grandchild]))],
        {
          compensate: (outcomes, { idempotencyKey }) =>
            void ((got = { outcomes, idempotencyKey }), events.push('undo all')),
        },
      );
    });
    await running;
    const [first, middle] = await childrenOf(id, 2);
    await Promise.all([
      reaches(first, 'completed'),
      reaches(middle, 'blocked'),
      reaches(id, 'blocked'),
    ]);
    await admin.cancel(id);
    const undo = await undoOf(id);
    expect(await admin.getJob(undo)).toMatchObject({
      state: 'blocked',
      waitingFor: [{ kind: 'children' }],
    });
    await expect(admin.update(undo, { delay: 0 })).rejects.toMatchObject(
      refusal('INVALID_STATE', /children/),
    );
    await admin.cancel(undo);
    await admin.retry(undo);
    expect(await stateOf(undo)).toBe('blocked');
    expect(await brokenInvariants(db)).toEqual([]);
    hold.open();
    await undone(id);
    expect(events).toEqual(['charge', 'seat', 'undo seat', 'undo all', 'undo charge']);
    expect(got).toMatchObject({
      outcomes: [{ state: 'completed', result: 'done' }, { state: 'cancelled' }],
      idempotencyKey: expect.any(String),
    });
  });

  test('that completed in a retry by hand are undone as completed', async () => {
    let runs = 0;
    const got = gate();
    const id = await begin(async (job) => {
      await job.children('all', [child(() => (runs++ ? 'shipped' : fail()))], {
        compensate: got.open,
      });
      await park(job);
    });
    await soon(async () => (await admin.getJob(id)).waitingFor[0]?.kind === 'message');
    const [ship] = await childrenOf(id);
    await admin.retry(ship);
    await reaches(ship, 'completed');
    await admin.cancel(id);
    expect(await got).toEqual([{ id: ship, state: 'completed', result: 'shipped' }]);
  });

  test('of a refunded parent cannot be redriven, even when that is gone', async () => {
    const id = await begin(
      async (job) => {
        await book(job, [], 'charge');
        await job.children('all', [
          child(fail),
          child((job) => job.children('inner', [child(fail)])),
        ]);
        fail();
      },
      { tags: ['refunded'] },
    );
    await undone(id);
    const [ship] = await childrenOf(id, 2);
    await admin.delete(id);
    expect(await admin.redrive('main', { tag: 'refunded' })).toBe(0);
    await expect(admin.retry(ship)).rejects.toMatchObject(refusal('INVALID_STATE', /compensated/));
  });

  test('that wait at the back of their ordering key do not take it when they are undone', async () => {
    const [grandchild, head] = [gate<void>(), gate<void>()];
    const options = { orderingKey: 'shared' };
    const quitter = child(
      (job) => Promise.race([job.children('all', [child(() => grandchild)]), park(job)]).then(fail),
      options,
    );
    const id = await begin(async (job) => {
      await book(job, [], 'parent');
      await job.children('all', [quitter, child(park)]);
    });
    const [retried] = await childrenOf(id, 2);
    await reaches((await childrenOf(retried))[0], 'running');
    await queue.sendTo(retried, 'go', 1);
    await reaches(retried, 'dead');
    const first = await begin(() => head, options);
    await reaches(first, 'running');
    await admin.retry(retried);
    const next = await begin(() => 1, options);

    await admin.cancel(id);
    await undoOf(retried);
    const broken = await brokenInvariants(db);
    head.open();
    await reaches(next, 'completed');
    grandchild.open();
    await undone(id);
    expect(broken).toEqual([]);
  });

  test.each(['blocked', 'dead', 'cancelled'])(
    'leave no row when they end while their %s parent is deleted',
    async (state) => {
      const hold = gate<void>();
      const id = await begin(async (job) => {
        const all = job.children('all', [child(() => hold), child(park)]);
        await (state === 'dead' ? Promise.race([all, job.receive('go')]).then(fail) : all);
      });
      const [running] = await childrenOf(id, 2);
      await Promise.all([reaches(running, 'running'), reaches(id, 'blocked')]);
      await (state === 'dead'
        ? queue.sendTo(id, 'go', 1)
        : state === 'cancelled' && admin.cancel(id));
      await reaches(id, state);
      // The child ends in a transaction that the delete cannot see.
      const { client, end } = await session(db.directUrl, 'begin');
      await client.query(`select pgqueue.end_jobs(array[$1::bigint], 'completed')`, [running]);
      const deleting = admin.delete(id);
      if (state !== 'blocked') await deleting;
      await client.query('commit');
      await Promise.all([end(), deleting]);
      hold.open();
      await hintsAreRead();
      expect(await brokenInvariants(db)).toEqual([]);
    },
  );
});

describe('an undo', () => {
  const ACTIONS = {
    delete: (flow) => admin.delete(flow.charge).then(() => admin.delete(flow.quote)),
    erase: () => admin.deleteMany({ tag: 'flow' }),
    prune: (flow) => admin.cancel(flow.charge),
  };

  test.each(Object.keys(ACTIONS))("of a flow's job has its inputs after a %s", async (action) => {
    const refunds: unknown[] = [];
    const charge = async (job) => {
      const { quote } = await job.inputs();
      await job.step('charge', () => 1, { compensate: () => void refunds.push(quote) });
      await park(job);
    };
    const options = { queue: 'paused', tags: ['flow'], keepFor: 0 };
    const flow = await queue.enqueueFlow({
      quote: child(() => 10, options),
      charge: child(charge, { ...options, after: ['quote'] }),
    });
    await soon(async () => (await admin.getJob(flow.charge)).waitingFor.length);
    await reaches(flow.charge, 'blocked');
    await admin.pause('paused');
    await ACTIONS[action](flow);
    await db.query(`update pgqueue.flow set expires_at = now() where unfinished = 0`);
    await prune();
    await admin.resume('paused');
    await soon(() => refunds.length);
    expect(refunds).toEqual([10]);
    await soon(async () => (await db.query('table pgqueue.kept_input')).length === 0);
  });

  test('of a first step that a cancel cut into comes before the next job with its key', async () => {
    const events: string[] = [];
    const [running, hold] = [gate<void>(), gate<void>()];
    const first = await begin(
      (job) =>
        job.step('reserve', () => (events.push('reserve 1'), running.open(), hold), {
          compensate: () => events.push('free 1'),
        }),
      { unique: 'seat' },
    );
    await running;
    await admin.cancel(first);
    const second = await begin(() => events.push('reserve 2'), { unique: 'seat' });
    expect(await stateOf(second)).toBe('blocked');
    hold.open();
    await queue.result(second);
    expect(events).toEqual(['reserve 1', 'free 1', 'reserve 2']);
  });

  test.each(['dead', 'scheduled', 'running'])(
    'that is %s outlasts every edit, and can be retried',
    async (state) => {
      let isMended = false;
      const refunds: unknown[] = [];
      const tag = `undo ${state}`;
      const work = doing((job) =>
        job
          .step('charge', () => 1, {
            async compensate() {
              if (isMended) return refunds.push(job.payload);
              if (state === 'running') await aborted(job);
              throw state === 'dead' ? new PermanentError('planned') : new Error('planned');
            },
          })
          .then(fail),
      );
      const name = state === 'dead' ? 'unkept' : 'main';
      const { id } = await queue.enqueue(name, work, { unique: tag, tags: [tag], keepFor: 0 });
      const { id: undo } = await soon(
        async () =>
          (await db.query('select id::text from pgqueue.jobs where compensates_id = $1', [id]))[0],
      );
      await reaches(undo, state);
      await expect(admin.delete(undo)).rejects.toMatchObject(refusal('INVALID_STATE', /undo/));
      await admin.deleteMany({ tag });
      await begin(() => 1, { unique: { key: tag, replace: true } }, name);
      await prune();
      if (state !== 'running') await admin.update(undo, { payload: doing(fail) });
      await admin.cancel(undo);
      await soon(async () => (await admin.getJob(undo)).endedAt);
      await prune();
      isMended = true;
      expect(await admin.retry(undo)).toBe(true);
      await reaches(undo, undefined);
      expect(refunds).toEqual([work]);
    },
  );
});

describe('erasing by tag', () => {
  const tablesWith = async (text) => {
    const tables = await db.query(`select tablename from pg_tables where schemaname = 'pgqueue'`);
    const holding = tables.map(
      ({ tablename }) =>
        `select '${tablename}' as name from pgqueue.${tablename} t where t::text like '%${text}%'`,
    );
    return db.query(holding.join(' union '));
  };

  test.each([0, '1h'])(
    'takes results and errors out of parents and flows, with keepFor %s',
    async (keepFor) => {
      const user = { tags: ['user:7'], keepFor };
      const throwing = () => Promise.reject(new PermanentError('private'));
      const parent = await begin((job) =>
        job.children('all', [child(() => 'private', user), child(throwing, user)]).then(fail),
      );
      const flow = await queue.enqueueFlow({
        first: child(() => 'private', user),
        second: child((job) => job.inputs(), { after: ['first'], delay: '1d' }),
      });
      await Promise.all([reaches(parent, 'dead'), reaches(flow.second, 'scheduled')]);
      expect(JSON.stringify(await admin.getJob(parent))).not.toContain('private');
      await admin.deleteMany({ tag: 'user:7' });
      expect(await tablesWith('private')).toEqual([]);
      await admin.retry(flow.second);
      await expect(queue.result(flow.second)).rejects.toThrow(/erased/);
    },
  );

  test("leaves a child's result until its parent is undone with it", async () => {
    const got = gate();
    const id = await begin(
      (job) =>
        job
          .children('all', [child(() => 'parcel')], { compensate: got.open })
          .then(() => park(job)),
      { tags: ['user:8'] },
    );
    await soon(async () => (await admin.getJob(id)).waitingFor[0]?.kind === 'message');
    await admin.deleteMany({ tag: 'user:8' });
    expect(await got).toMatchObject([{ result: 'parcel' }]);
    await soon(async () => (await tablesWith('parcel')).length === 0);
  });
});
