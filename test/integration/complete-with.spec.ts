import { AsyncResource } from 'node:async_hooks';
import { once } from 'node:events';
import { QueueAdmin } from 'nestjs-pg-queue';
import { allowBroken, gate, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start, jobs, reaches } = await jobsHarness();
await db.query('create table ledger (queue text, attempt integer)');
const write = (manager, job) =>
  manager.query('insert into ledger values ($1, $2)', [job.queue, job.attempt]);
const ledgerOf = async (queue) =>
  (await db.query('select attempt from ledger where queue = $1', [queue])).map(
    (row) => row.attempt,
  );
/** A call made inside the callback would join its transaction. */
const outside = AsyncResource.bind((call) => call());
const AT_ONCE = { backoff: () => 0, maxAttempts: 2 };

test("the writes, a follow-up job and the completion commit together, before the handler's end", async () => {
  const [written, commit, end] = [gate(), gate(), gate()];
  const pay = async (job) => {
    await job.completeWith(async (manager) => {
      await write(manager, job);
      await app.queue.enqueue('receipt', null, { manager });
      written.open();
      return commit;
    });
    await end;
    return 'ignored';
  };
  const app = await start({ providers: [handler('pay', pay)] });
  const result = app.run('pay');
  await written;
  expect([await ledgerOf('pay'), await jobs('receipt')]).toEqual([[], []]);
  commit.open('paid');
  expect(await result).toBe('paid');
  expect([await ledgerOf('pay'), (await jobs('receipt')).length]).toEqual([[1], 1]);
  end.open();
});

test.each([
  ['throws', () => Promise.reject(new Error('declined'))],
  ['swallows an SQL error', (manager) => manager.query('select 1 / 0').catch(() => undefined)],
  [
    'idles until Postgres ends its session',
    async (manager) => {
      await manager.query('set local idle_in_transaction_session_timeout = 10');
      await until(() => manager.queryRunner.isReleased);
    },
  ],
  [
    'breaks a deferred constraint',
    (manager) =>
      manager.query(`create table pair (n int unique deferrable initially deferred);
        insert into pair values (1), (1)`),
  ],
])(
  'work that %s commits nothing and is retried, even if the handler catches that',
  async (name, fail) => {
    const pay = (job) =>
      job
        .completeWith(async (manager) => {
          await write(manager, job);
          if (job.attempt === 1) await fail(manager);
          return 'paid';
        })
        .catch(() => 'caught');
    const app = await start({ providers: [handler(name, pay, AT_ONCE)] });
    expect(await app.run(name)).toBe('paid');
    expect(await ledgerOf(name)).toEqual([2]);
  },
);

test('a second call throws, and an error after the commit is only logged', async () => {
  const second = gate();
  const twice = async (job) => {
    await job.completeWith((manager) => write(manager, job));
    second.open(await job.completeWith((manager) => write(manager, job)).catch((error) => error));
    throw new RangeError('later');
  };
  const app = await start({ providers: [handler('twice', twice, AT_ONCE)] });
  await app.run('twice');
  expect(await second).toMatchObject(refusal('INVALID_STATE', /already/));
  await app.close();
  expect(app.logs.join()).toContain('after completeWith: RangeError');
  expect(await jobs('twice')).toMatchObject([{ state: 'completed', attempt: 1, errors: [] }]);
  expect(await ledgerOf('twice')).toEqual([1]);
});

test('a call that the handler forgets to await still commits', async () => {
  const forget = (job) =>
    void job.completeWith((manager) => write(manager, job).then(() => 'paid'));
  const app = await start({ providers: [handler('forgotten', forget)] });
  expect(await app.run('forgotten')).toBe('paid');
  expect(await ledgerOf('forgotten')).toEqual([1]);
});

test('a result that cannot be stored does not undo the work', async () => {
  const pay = (job) => job.completeWith((manager) => write(manager, job).then(() => 1n));
  const app = await start({ providers: [handler('bigint', pay)] });
  await expect(app.run('bigint')).rejects.toMatchObject(refusal('INVALID_RESULT', /BigInt/));
  expect(await ledgerOf('bigint')).toEqual([1]);
});

describe.each([
  ['completeWith', (job, work) => job.completeWith(work)],
  ['a transactional step', (job, work) => job.step('write', work, { transaction: true })],
])('%s', (form, transact) => {
  test.each([
    [
      'was cancelled',
      'JOB_CANCELLED',
      (app, job) =>
        Promise.all([once(job.signal, 'abort'), outside(() => app.get(QueueAdmin).cancel(job.id))]),
    ],
    ['has timed out', 'JOB_TIMEOUT', (_, job) => job.signal.aborted || once(job.signal, 'abort')],
    [
      'was taken, unknown to its worker',
      'JOB_LOST',
      (_, job) => {
        allowBroken('running_job_has_claim');
        allowBroken('running_job_has_lease');
        return db.query('update pgqueue.job set ticket = -1 where id = $1', [job.id]);
      },
    ],
  ])('cannot commit for a job that %s', async (how, code, lose) => {
    const name = `${form} ${how}`;
    const refused = gate();
    const work = (job) =>
      transact(job, async (manager) => {
        await write(manager, job);
        await lose(app, job);
      }).then(() => refused.open('committed'), refused.open);
    const options = { maxAttempts: 1, timeout: code === 'JOB_TIMEOUT' && 200 };
    const { app, queue } = await start({ providers: [handler(name, work, options)] });
    await queue.enqueue(name, null);
    expect(await refused).toMatchObject({ code });
    expect(await ledgerOf(name)).toEqual([]);
  });

  test('has timeouts of its own', async () => {
    const settings = (job) =>
      transact(job, (manager) =>
        manager.query(
          `select name from pg_settings where source = 'session' and name ~ 'timeout' and setting <> '0' order by 1`,
        ),
      );
    const app = await start({ providers: [handler(`${form} timeouts`, settings)] });
    expect((await app.run(`${form} timeouts`)).map(({ name }) => name)).toEqual([
      'idle_in_transaction_session_timeout',
      'lock_timeout',
      'statement_timeout',
    ]);
  });

  test("keeps the app's isolation level, and reporting progress does not make it fail", async () => {
    const name = `${form} serializable`;
    const work = (job) => {
      job.progress('before');
      return transact(job, async (manager) => {
        await write(manager, job);
        job.progress('inside');
        // Longer than progress waits to be written.
        await manager.query('select pg_sleep(0.25)');
        return (await manager.query('show transaction_isolation'))[0].transaction_isolation;
      });
    };
    const { queue } = await start({
      typeorm: { isolationLevel: 'SERIALIZABLE' },
      providers: [handler(name, work, { maxAttempts: 1 })],
    });
    const { id } = await queue.enqueue(name, null);
    expect(await reaches(id, 'completed')).toMatchObject({
      result: 'serializable',
      progress: 'inside',
    });
  });

  test('shows progress while it is open, at READ COMMITTED', async () => {
    const name = `${form} progress`;
    const work = (job) =>
      transact(job, () => {
        job.progress('inside');
        return until(async () => (await jobs(name))[0].progress);
      });
    const app = await start({ providers: [handler(name, work)] });
    expect(await app.run(name)).toBe('inside');
  });

  test('reads inputs when such transactions hold the whole pool', async () => {
    const name = `${form} inputs`;
    const work = (job) => (job.payload ? job.payload : transact(job, () => job.inputs()));
    const { queue } = await start({
      typeorm: { poolSize: 1 },
      providers: [handler(name, work, { maxAttempts: 1 })],
    });
    const { last } = await queue.enqueueFlow({
      first: { queue: name, payload: 5 },
      last: { queue: name, payload: null, after: ['first'] },
    });
    expect(await queue.result(last)).toEqual({ first: 5 });
  });
});
