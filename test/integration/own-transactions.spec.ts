import { Notifier, QueueAdmin } from 'nestjs-pg-queue';
import { gate, session, times, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start, job: rowOf, payloadsOf, reaches } = await jobsHarness();
await db.query('create table ledger (queue text, entry text)');
const write = (manager, job, entry = job.attempt) =>
  manager.query('insert into ledger values ($1, $2)', [job.queue, entry]);
const ledgerOf = async (queue) =>
  (await db.query('select entry from ledger where queue = $1 order by 1', [queue])).map(
    (row) => row.entry,
  );
const AT_ONCE = { backoff: () => 0, maxAttempts: 2 };

describe.each([
  ['completeWith', (job, work) => job.completeWith(work)],
  ['a transactional step', (job, work) => job.step('write', work, { transaction: true })],
])('%s', (form, transact) => {
  test('fails with a write that it did not await, and names that write', async () => {
    const name = `${form} unawaited`;
    const work = (job) =>
      transact(job, (manager) => {
        const writes = async () => {
          for (const entry of ['a', 'b', 'c']) await write(manager, job, job.attempt + entry);
          if (job.attempt === 1) await manager.query('select 1 / 0');
        };
        writes().catch(() => undefined);
      });
    const { queue } = await start({ providers: [handler(name, work, AT_ONCE)] });
    const { errors } = await reaches((await queue.enqueue(name, null)).id, 'completed');
    expect(await ledgerOf(name)).toEqual(['2a', '2b', '2c']);
    expect(errors).toMatchObject([refusal('DATABASE_ERROR', /not awaited/)]);
    expect(JSON.stringify(errors)).toContain('division by zero');
  });

  test('keeps nothing of a branch that goes on after another has failed', async () => {
    const name = `${form} branch`;
    const late = gate();
    const work = (job) =>
      transact(job, (manager) => {
        const branch = async () => {
          for (let entry = 0; entry < 5; entry++) await write(manager, job, entry);
        };
        const enqueueLate = () => app.queue.enqueue(`${name} next`, null);
        branch().then(enqueueLate, enqueueLate).then(late.open, late.open);
        throw new Error('declined');
      });
    const app = await start({ providers: [handler(name, work, { maxAttempts: 1 })] });
    await expect(app.run(name)).rejects.toMatchObject({ code: 'JOB_DEAD' });
    expect(await late).toMatchObject({ code: 'NOT_IN_TRANSACTION' });
    expect([await ledgerOf(name), await payloadsOf(`${name} next`)]).toEqual([[], []]);
  });

  test('is joined by an enqueue and a notify that name no manager', async () => {
    const name = `${form} joined`;
    const heard = [];
    const work = (job) =>
      transact(job, async () => {
        await app.queue.enqueue(`${name} next`, job.attempt);
        await notifier.notify('joined', `attempt ${job.attempt}`);
        if (job.attempt === 1) throw new Error('declined');
      });
    const app = await start({ providers: [handler(name, work, AT_ONCE)] });
    const notifier = app.app.get(Notifier);
    await notifier.subscribe('joined', ({ payload }) => void heard.push(payload));
    await app.run(name);
    await until(() => heard.length > 0);
    expect([await payloadsOf(`${name} next`), heard]).toEqual([[2], ['attempt 2']]);
  });

  test('does not take with it the enqueue of a step inside it, which a retry skips', async () => {
    const name = `${form} inner step`;
    const work = (job) =>
      transact(job, async () => {
        await job.step('inner', () => app.queue.enqueue(`${name} next`, job.attempt));
        if (job.attempt === 1) throw new Error('declined');
      });
    const app = await start({ providers: [handler(name, work, AT_ONCE)] });
    await app.run(name);
    expect(await payloadsOf(`${name} next`)).toEqual([1]);
  });

  test('has a step inside it run again after a rollback, if that wrote through it', async () => {
    const name = `${form} inner write`;
    const ran = [];
    const work = (job) =>
      transact(job, async (manager) => {
        await job.step('writes', () => write(manager, job).then(() => ran.push('writes')));
        await job.step('reads', () => manager.query('table ledger').then(() => ran.push('reads')));
        if (job.attempt === 1) throw new Error('declined');
      });
    const app = await start({ providers: [handler(name, work, AT_ONCE)] });
    await app.run(name);
    expect([await ledgerOf(name), ran]).toEqual([['2'], ['writes', 'reads', 'writes']]);
  });

  test('leaves the pool room for queries beside it', async () => {
    const name = `${form} room`;
    const eight = gate();
    let open = 0;
    const work = (job) =>
      transact(job, async () => {
        if (++open === 8) eight.open();
        await eight;
        await app.dataSource.query('select 1');
        return open--;
      });
    const app = await start({ providers: [handler(name, work, { maxAttempts: 1 })] });
    const seen = await Promise.all(times(20, () => app.run(name)));
    expect(Math.max(...seen)).toBe(8);
  });

  test('gives its connection back when its callback outlives the attempt', async () => {
    const name = `${form} hung`;
    const work = (job) =>
      transact(job, async (manager) => {
        await write(manager, job);
        if (job.attempt === 1) await new Promise(() => undefined);
      });
    const { queue } = await start({
      typeorm: { poolSize: 2 },
      providers: [
        handler(name, work, { ...AT_ONCE, maxAttempts: 20, timeout: 500, abortGrace: 0 }),
      ],
    });
    const { attempt } = await reaches((await queue.enqueue(name, null)).id, 'completed');
    expect(attempt).toBeGreaterThan(1);
    expect(await ledgerOf(name)).not.toContain('1');
  });

  test('does not fail at REPEATABLE READ when someone begins to wait for its job', async () => {
    const name = `${form} watched`;
    const [written, watched] = [gate(), gate()];
    const work = (job) =>
      transact(job, async (manager) => {
        written.open(await write(manager, job));
        return watched;
      });
    const { queue } = await start({
      typeorm: { isolationLevel: 'REPEATABLE READ' },
      providers: [handler(name, work, { maxAttempts: 1 })],
    });
    const { id } = await queue.enqueue(name, null);
    await written;
    queue.watch(id).subscribe(() => watched.open('done'));
    expect(await queue.result(id)).toBe('done');
  });

  test('refuses a sleep inside it', async () => {
    const name = `${form} sleep`;
    const work = (job) => transact(job, () => job.sleep('nap', '1d'));
    const app = await start({ providers: [handler(name, work, { maxAttempts: 1 })] });
    await expect(app.run(name)).rejects.toMatchObject(refusal('JOB_DEAD', /inside a transaction/));
  });
});

test('a job does not complete inside a transactional step, whose writes would be lost', async () => {
  const work = (job) =>
    job.step('write', (manager) => write(manager, job).then(() => job.completeWith(() => 1)), {
      transaction: true,
    });
  const app = await start({ providers: [handler('inside', work, { maxAttempts: 1 })] });
  await expect(app.run('inside')).rejects.toMatchObject(
    refusal('JOB_DEAD', /inside a transaction/),
  );
});

test('once completeWith resolves, the job has completed and its unique key is free', async () => {
  const seen = gate();
  const work = async (job) => {
    if (job.payload === 'second') return;
    // With the claim's row locked, the outcome that moves the job to the archive cannot be stored.
    const lock = await session(db.directUrl, 'begin; select from pgqueue.claim for update');
    await job.completeWith(() => 'paid');
    const { state, result } = await admin.getJob(job.id);
    await lock.end();
    const { duplicate } = await app.queue.enqueue('marked', 'second', { unique: 'key' });
    seen.open({ state, result, duplicate, cancelled: await admin.cancel(job.id) });
  };
  const app = await start({ providers: [handler('marked', work)] });
  const admin = app.app.get(QueueAdmin);
  await app.queue.enqueue('marked', 'first', { unique: 'key' });
  expect(await seen).toEqual({
    state: 'completed',
    result: 'paid',
    duplicate: false,
    cancelled: false,
  });
});

test('the jobs of one flow do not conflict at REPEATABLE READ, and pass their results on', async () => {
  const work = (job) =>
    job.payload === null
      ? job.inputs().then((inputs) => Object.values(inputs).reduce((a, b) => a + b))
      : job.completeWith((manager) => write(manager, job).then(() => job.payload));
  const { queue } = await start({
    typeorm: { isolationLevel: 'REPEATABLE READ' },
    providers: [handler('parts', work, { maxAttempts: 1 })],
  });
  const parts = Object.fromEntries(
    times(100, (n) => [`part ${n}`, { queue: 'parts', payload: n }]),
  );
  const { sum } = await queue.enqueueFlow({
    ...parts,
    sum: { queue: 'parts', payload: null, after: Object.keys(parts) },
  });
  expect(await queue.result(sum)).toBe(4950);
});

test('idempotencyKey lasts over attempts, and differs for a job that reuses the id', async () => {
  const keys = [];
  const work = (job) => {
    if (keys.push(job.idempotencyKey) < 3) throw new Error('declined');
  };
  const { app, queue } = await start({ providers: [handler('keyed', work, AT_ONCE)] });
  const { id } = await queue.enqueue('keyed', null);
  await reaches(id, 'dead');
  await app.get(QueueAdmin).retry(id);
  await reaches(id, 'completed');
  await app.get(QueueAdmin).delete(id);
  await db.query(`select setval('pgqueue.job_id', $1, false)`, [id]);
  expect(await queue.enqueue('keyed', null)).toMatchObject({ id });
  await until(async () => (await rowOf(id))?.state === 'completed');
  expect(keys.map((key) => key === keys[0])).toEqual([true, true, true, false]);
});

test.each([10, 1000])(
  'a handler gets every digit of a number from SQL (%i bytes)',
  async (size) => {
    const name = `digits ${size}`;
    const { queue } = await start({ providers: [handler(name, (job) => job.payload.id)] });
    const [{ id }] = await db.query(
      `select pgqueue.enqueue($1, json_build_object('id', 9007199254740993, 'pad', repeat('x', $2))) as id`,
      [name, size],
    );
    expect(await queue.result(id)).toBe('9007199254740993');
  },
);

test("at SERIALIZABLE, completeWith does not conflict with another job's steps", async () => {
  const [hasWritten, hasRead] = [gate(), gate()];
  const transaction = true;
  const completing = async (job) => {
    await job.step('first', () => 1, { transaction });
    return job.completeWith(async (manager) => {
      await write(manager, job);
      hasWritten.open();
      return hasRead;
    });
  };
  // It reads what the other writes. That alone only says which of the two came first.
  const reading = async (job) => {
    await hasWritten;
    await job.step('read', (manager) => manager.query('table ledger'), { transaction });
    hasRead.open('done');
  };
  const app = await start({
    typeorm: { isolationLevel: 'SERIALIZABLE' },
    providers: [
      handler('completing', completing, { maxAttempts: 1 }),
      handler('reading', reading, { maxAttempts: 1 }),
    ],
  });
  expect(await Promise.all([app.run('completing'), app.run('reading')])).toEqual([
    'done',
    undefined,
  ]);
});

test('above READ COMMITTED, completeWith outlasts a watcher that is just marking its job', async () => {
  const [started, isMarked] = [gate(), gate()];
  const work = async (job) => {
    started.open();
    await isMarked;
    return job.completeWith(async (manager) => (await write(manager, job), 'done'));
  };
  const { queue } = await start({
    typeorm: { isolationLevel: 'REPEATABLE READ' },
    providers: [handler('marked', work, { maxAttempts: 1 })],
  });
  const { id } = await queue.enqueue('marked', 1);
  await started;
  const watcher = await session(db.directUrl, `begin; select pgqueue.watch_jobs('{${id}}')`);
  isMarked.open();
  const waiters = `select from pg_stat_activity where ${watcher.pid} = any (pg_blocking_pids(pid))`;
  await until(async () => (await db.query(waiters)).length > 0);
  await watcher.client.query('commit');
  expect(await queue.result(id)).toBe('done');
});

test.each([
  [1, 'SERIALIZABLE'],
  [10, 'SERIALIZABLE'],
  [10, 'READ COMMITTED'],
] as const)('with a pool of %d at %s, completeWith follows no lost step', async (size, level) => {
  const name = `lost step ${size} ${level}`;
  const work = async (job) => {
    await job.step('first', () => 1, { transaction: true });
    if (job.attempt === 1) await db.query('delete from pgqueue.step where job_id = $1', [job.id]);
    await job.completeWith((manager) => write(manager, job));
  };
  const app = await start({
    typeorm: { poolSize: size, isolationLevel: level },
    providers: [handler(name, work, AT_ONCE)],
  });
  await app.run(name);
  expect(await ledgerOf(name)).toEqual(['2']);
});

test('completeWith after a step needs only one connection, while the app holds the rest', async () => {
  const work = async (job) => {
    await job.step('first', () => 1, { transaction: true });
    return job.completeWith(() => 'done');
  };
  const app = await start({
    typeorm: { poolSize: 2 },
    providers: [handler('last connection', work, { maxAttempts: 1 })],
  });
  await app.dataSource.transaction(async () => {
    expect(await app.run('last connection')).toBe('done');
  });
});
