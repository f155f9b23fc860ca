import { setTimeout as sleep } from 'node:timers/promises';
import { type Job, PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase, gate, until } from '../support/index.js';
import { handler, jobReaches, startApp } from '../support/nest-app.js';

const db = await createDatabase();
const work = new Map<string, (job: Job<unknown>) => unknown>();
const QUEUES = ['one', 'ordered', 'flow', 'bulk', 'race'];
const { app, queue } = await startApp(db, {
  // Longer than any test waits, so that only wake-ups can start a job.
  pollInterval: '5m',
  providers: QUEUES.map((name) => handler(name, (job: Job<unknown>) => work.get(name)!(job))),
});
const admin = app.get(QueueAdmin);

const add = async (name: string, payload: unknown = null, options = {}) =>
  (await queue.enqueue(name, payload, options)).id;
const stateOf = async (id: string) => (await admin.getJob(id))?.state;
const refusal = (message: RegExp) => ({
  code: 'INVALID_STATE',
  message: expect.stringMatching(message),
});
const die = (job: Job<unknown>) => {
  throw new PermanentError(`failed ${String(job.payload)}`);
};
const isIdle = async (name: string) => {
  const { ready, blocked, running } = await admin.stats(name);
  return ready + blocked + running === 0;
};

describe('one job', () => {
  it('is revived once, with fresh attempts and its errors and steps', async () => {
    let charges = 0;
    work.set('one', async (job) => (await job.step('charge', () => ++charges), die(job)));
    const id = await add('one');
    await jobReaches(admin, id, 'dead');
    work.set('one', async (job) => [job.attempt, await job.step('charge', () => ++charges)]);
    await admin.pause('one');
    expect((await Promise.all([admin.retry(id), admin.retry(id)])).sort()).toEqual([false, true]);
    await admin.resume('one');
    expect(await queue.result(id)).toEqual([1, 1]);
    expect((await admin.getJob(id))?.errors).toHaveLength(1);
    await expect(admin.retry(id)).rejects.toMatchObject(refusal(/has completed/));
    expect(await admin.cancel(id)).toBe(false);
    expect(await admin.delete(id)).toBe(true);
    expect(await db.query('select from pgqueue.step where job_id = $1', [id])).toEqual([]);
    for (const action of ['retry', 'cancel', 'delete'] as const) {
      expect([await admin[action](id), await admin[action]('no id')]).toEqual([false, false]);
    }
  });

  it.each([undefined, 'tenant'])('runs now if it was scheduled, in group %s', async (group) => {
    work.set('one', () => 'ran');
    const id = await add('one', null, { delay: '1h', group });
    expect(await admin.retry(id)).toBe(true);
    expect(await queue.result(id)).toBe('ran');
  });

  it('is not revived while its unique key is taken, and drops a debounce key', async () => {
    const first = await add('idle', 1, { unique: 'u' });
    await admin.cancel(first);
    const second = await add('idle', 2, { unique: 'u' });
    await expect(admin.retry(first)).rejects.toMatchObject(refusal(/unique key/));
    await admin.delete(second);
    expect(await admin.retry(first)).toBe(true);
    expect(await add('idle', 3, { unique: 'u' })).toBe(first);

    const debounce = { key: 'd', wait: '1h' };
    const debounced = await add('idle', 'old', { debounce });
    await admin.cancel(debounced);
    await admin.retry(debounced);
    expect(await add('idle', 'new', { debounce })).not.toBe(debounced);
  });

  it('is aborted while running, and left alone until its handler ends', async () => {
    let signal: AbortSignal | undefined;
    const end = gate();
    work.set('one', (job) => ((signal = job.signal), end));
    const id = await add('one', null, { unique: 'sync' });
    await until(() => signal);
    await expect(admin.delete(id)).rejects.toMatchObject(refusal(/is running/));
    const outcome = queue.result(id).catch((error: unknown) => error);
    expect([await admin.cancel(id), await admin.cancel(id)]).toEqual([true, false]);
    await until(() => signal!.aborted);
    expect(await outcome).toMatchObject({ code: 'JOB_CANCELLED' });
    await expect(admin.retry(id)).rejects.toMatchObject(refusal(/has not ended/));
    expect(await add('one', null, { unique: 'sync', delay: '1h' })).not.toBe(id);
    end.open();
    await until(async () => (await admin.getJob(id))?.endedAt);
    expect(await stateOf(id)).toBe('cancelled');
    await expect(admin.retry(id)).rejects.toMatchObject(refusal(/unique key/));
  });

  it('tells those who wait for it that it was deleted', async () => {
    const id = await add('idle');
    const outcome = queue.result(id).catch((error: unknown) => error);
    await until(async () => (await db.query('select from pgqueue.job where watched')).length);
    await admin.delete(id);
    expect(await outcome).toMatchObject({ code: 'JOB_NOT_FOUND' });
  });
});

it('frees an ordering key on delete, and puts a retried job at its back', async () => {
  const ran: unknown[] = [];
  work.set('ordered', (job) => void ran.push(job.payload));
  const head = await add('ordered', 'head', { orderingKey: 'k', delay: '1h' });
  const second = await add('ordered', 'second', { orderingKey: 'k' });
  await add('ordered', 'third', { orderingKey: 'k' });
  await admin.cancel(second);
  await admin.retry(second);
  await admin.delete(head);
  await queue.result(second);
  expect(ran).toEqual(['third', 'second']);
});

describe('a flow whose first job died', () => {
  async function stuckFlow() {
    work.set('flow', die);
    const ids = await queue.enqueueFlow({
      a: { queue: 'flow', payload: 'a' },
      b: { queue: 'flow', payload: 'b', after: ['a'] },
      c: { queue: 'flow', payload: 'c', after: ['b'] },
    });
    await jobReaches(admin, ids.a, 'dead');
    return ids;
  }

  it('says what blocks it, and goes on after a retry', async () => {
    const { a, b, c } = await stuckFlow();
    expect((await admin.getJob(b))?.blockedBy).toEqual([
      { reason: 'flow', id: a, queue: 'flow', name: 'a', state: 'dead' },
    ]);
    expect(await admin.retry(b)).toBe(false);
    work.set('flow', (job) => job.payload);
    await admin.retry(a);
    expect(await queue.result(c)).toBe('c');
  });

  it.each(['cancel', 'delete'] as const)('is cancelled by %s', async (action) => {
    const { a, b, c } = await stuckFlow();
    expect(await admin[action](a)).toBe(true);
    expect(await stateOf(a)).toBe(action === 'cancel' ? 'cancelled' : undefined);
    expect([await stateOf(b), await stateOf(c)]).toEqual(['cancelled', 'cancelled']);
    await expect(admin.retry(b)).rejects.toMatchObject(refusal(/cancelled in a flow/));
  });
});

describe('many jobs', () => {
  it('are redriven once each, though they keep dying, and picked by filter', async () => {
    let runs = 0;
    work.set('bulk', (job) => (runs++, die(job)));
    const jobs = Array.from({ length: 1200 }, (_, n) => ({ payload: n % 3, group: `g${n % 2}` }));
    await queue.enqueueMany('bulk', jobs);
    await until(() => isIdle('bulk'));
    const progress: number[] = [];
    expect(await admin.redrive('bulk', { onProgress: (n) => progress.push(n) })).toBe(1200);
    expect(progress.length).toBeGreaterThan(2);
    expect(progress.at(-1)).toBe(1200);
    await until(() => isIdle('bulk'));
    expect(runs).toBe(2400);

    await admin.pause('bulk');
    expect(await admin.redrive('bulk', { group: 'g0', error: 'failed 1' })).toBe(200);
    expect(await admin.cancelMany({ queue: 'bulk' })).toBe(200);
    expect(await admin.cancelMany({ queue: 'bulk', state: 'dead', group: 'g0' })).toBe(400);
    expect(await admin.deleteMany({ queue: 'bulk', state: 'cancelled' })).toBe(600);
    const stop = new AbortController();
    const stopping = { signal: stop.signal, onProgress: () => stop.abort() };
    const deleted = await admin.deleteMany({ queue: 'bulk', state: 'dead', ...stopping });
    expect(deleted).toBeLessThan(600);
    expect(await admin.stats('bulk')).toMatchObject({ ready: 0, dead: 600 - deleted });
  });

  it('are each completed or cancelled when a cancel races the workers', async () => {
    let started = 0;
    work.set('race', () => (started++, sleep(1)));
    await queue.enqueueMany('race', Array(4000).fill({ payload: null }));
    await until(() => started > 50, { interval: 1 });
    const cancelled = await admin.cancelMany({ queue: 'race' });
    await until(
      async () => !(await db.query("select from pgqueue.job where queue = 'race'")).length,
    );
    const [counts] = await db.query(
      `select count(*)::int as total, count(*) filter (where state = 'cancelled')::int as cancelled
       from pgqueue.jobs where queue = 'race'`,
    );
    expect(counts).toEqual({ total: 4000, cancelled });
  });

  it('are not deleted without a queue and a state', async () => {
    await expect(admin.deleteMany({ queue: 'bulk' } as never)).rejects.toThrow(/deleteMany\.state/);
    await expect(admin.cancelMany({} as never)).rejects.toThrow(/cancelMany\.queue/);
  });

  it("are not cancelled or deleted for all groups when one group's name is missing", async () => {
    const selection = { queue: 'bulk', state: 'ready', group: undefined } as const;
    await expect(admin.deleteMany(selection)).rejects.toThrow(/deleteMany\.group/);
    await expect(admin.cancelMany(selection)).rejects.toThrow(/cancelMany\.group/);
  });
});
