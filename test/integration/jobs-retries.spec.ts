import { once } from 'node:events';
import { PermanentError } from 'nestjs-pg-queue';
import { gate, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start, jobs, job: jobRow, reaches } = await jobsHarness();
const HOUR = 3_600_000;
const fail = (job) => {
  throw new Error(`attempt ${job.attempt} of ${job.maxAttempts}`);
};

test("a failing job is retried and ends dead with each attempt's error, whatever its keepFor", async () => {
  const options = { maxAttempts: 3, backoff: { type: 'fixed', delay: 20 }, keepFor: 0 };
  const { queue } = await start({ providers: [handler('dead', fail, options)] });
  const [usual, own] = await queue.enqueueMany('dead', [
    { payload: 1 },
    { payload: 2, maxAttempts: 1 },
  ]);
  expect((await reaches(usual.id, 'dead')).errors).toMatchObject(
    [1, 2, 3].map((attempt) => ({ attempt, name: 'Error', message: `attempt ${attempt} of 3` })),
  );
  expect((await reaches(own.id, 'dead')).errors).toMatchObject([{ message: 'attempt 1 of 1' }]);
});

test('a PermanentError, or one of a subclass, skips the retries', async () => {
  class CardDeclined extends PermanentError {}
  const decline = ({ payload }) =>
    Promise.reject(new (payload ? CardDeclined : PermanentError)('no'));
  const app = await start({ providers: [handler('permanent', decline)] });
  for (const payload of [false, true]) {
    await expect(app.run('permanent', payload)).rejects.toMatchObject(refusal('JOB_DEAD', /: no$/));
  }
  expect(await jobs('permanent')).toMatchObject(Array(2).fill({ attempt: 1, max_attempts: 20 }));
});

test('every backoff gives a sane delay, also after many attempts', async () => {
  const throws = () => JSON.parse('{');
  const cases = [
    [undefined, 1, 1000, 1250],
    [undefined, 4, 8000, 10_000],
    ...[31, 64, 10_000].map((attempt) => [undefined, attempt, 0.8 * HOUR, HOUR]),
    [{ type: 'exponential', delay: '1m', max: '3m' }, 3, 144_000, 180_000],
    [{ type: 'linear', delay: '1m' }, 3, 180_000, 180_000],
    [{ type: 'linear', delay: '1m' }, 10_000, HOUR, HOUR],
    [{ type: 'fixed', delay: '2h' }, 64, 2 * HOUR, 2 * HOUR],
    [(attempt, error) => `${attempt + error.minutes}m`, 2, 420_000, 420_000],
    ...[throws, () => NaN, () => -1, () => 'soon', () => Infinity].map((bad) => [
      bad,
      5,
      16_000,
      20_000,
    ]),
  ];
  const { queue } = await start();
  for (const [n, [, attempt]] of cases.entries()) {
    await queue.enqueue(`backoff ${n}`, attempt, { maxAttempts: 20_000 });
  }
  await db.query(
    `update pgqueue.job set attempt = payload::text::int - 1 where queue ^@ 'backoff'`,
  );
  let failures = 0;
  const failOnce = (job) => {
    if (job.attempt !== job.payload) return;
    failures++;
    throw Object.assign(new Error('busy'), { minutes: 5 });
  };
  const worker = await start({
    providers: cases.map(([backoff], n) => handler(`backoff ${n}`, failOnce, { backoff })),
  });
  await until(() => failures === cases.length);
  await worker.close();

  const delays = await db.query(`
    select (1000 * extract(epoch from run_at - (errors -> 0 ->> 'at')::timestamptz))::float as ms
    from pgqueue.jobs where queue ^@ 'backoff' order by id`);
  const outside = cases.filter(
    ([, , min, max], n) => !(delays[n].ms >= min && delays[n].ms <= max),
  );
  expect(outside).toEqual([]);
  expect(worker.logs.filter((line) => line.includes('backoff function'))).toHaveLength(5);
});

describe('a timeout', () => {
  test('aborts the signal, fails the attempt and refuses a late result', async () => {
    let reason;
    const overrun = async ({ signal, attempt }) => {
      if (attempt === 1) {
        await once(signal, 'abort');
        reason = signal.reason;
      }
      return attempt;
    };
    const app = await start({
      providers: [handler('timeout', overrun, { timeout: 50, backoff: () => 0 })],
    });
    expect(await app.run('timeout')).toBe(2);
    expect(reason).toMatchObject(refusal('JOB_TIMEOUT', /50 ms/));
    expect(await jobs('timeout')).toMatchObject([{ errors: [{ code: 'JOB_TIMEOUT' }] }]);
  });

  test('keeps the slot until the handler ends', async () => {
    const [aborted, release] = [gate(), gate()];
    const slow = async ({ payload, signal }) => {
      if (payload !== 'slow') return;
      await once(signal, 'abort');
      aborted.open();
      await release;
    };
    const options = { timeout: 50, concurrency: 1, maxAttempts: 1, abortGrace: '1h' };
    const app = await start({
      providers: [handler('slot', slow, options), handler('other', () => 1)],
    });
    const [first, second] = await app.queue.enqueueMany('slot', [
      { payload: 'slow' },
      { payload: 1 },
    ]);
    await aborted;
    await app.run('other');
    expect(await jobs('slot')).toMatchObject([{ state: 'running' }, { state: 'ready' }]);
    release.open();
    await reaches(first.id, 'dead');
    await reaches(second.id, 'completed');
  });

  test('gives up on a handler that never ends after the grace period', async () => {
    const options = {
      timeout: 20,
      abortGrace: 20,
      maxAttempts: 2,
      concurrency: 1,
      backoff: () => 0,
    };
    const app = await start({ providers: [handler('stuck', () => gate(), options)] });
    await expect(app.run('stuck')).rejects.toMatchObject(refusal('JOB_DEAD', /timeout/));
  });
});

test('hostile errors and results are all recorded, beside good jobs, and none runs twice', async () => {
  const circular = new Error('circular');
  circular.cause = circular;
  const revoked = Proxy.revocable({}, {});
  revoked.revoke();
  const thrown = [
    ...[
      undefined,
      null,
      5,
      1n,
      Symbol('s'),
      'text\0',
      Object.create(null),
      circular,
      revoked.proxy,
    ],
    new Error('NUL \0 and \ud83d'),
    new Error(`${'x'.repeat(1999)}😀`),
    Object.assign(new Error('long'), { stack: 's'.repeat(2 ** 20), name: '\0', code: 7 }),
    Object.defineProperty({}, 'message', { get: () => JSON.parse('{') }),
  ];
  const cycle = {};
  cycle['\0'] = cycle;
  const returned = [cycle, { n: 1n }, () => 1, 'x'.repeat(2000), { toJSON: () => JSON.parse('{') }];
  let runs = 0;
  const act = ({ payload: [kind, n] }) => {
    runs++;
    if (kind === 'throw') throw thrown[n];
    return kind === 'return' ? returned[n] : 'good';
  };
  const { queue } = await start({
    maxPayloadBytes: 1000,
    providers: [handler('hostile', act, { maxAttempts: 1, concurrency: 100 })],
  });
  const payloads = [
    ...thrown.map((_, n) => ['throw', n]),
    ...returned.map((_, n) => ['return', n]),
  ].flatMap((payload) => [payload, ['good']]);
  const enqueued = await queue.enqueueMany(
    'hostile',
    payloads.map((payload) => ({ payload })),
  );
  const ends = await Promise.all(enqueued.map(({ id }) => queue.result(id).catch((e) => e.code)));

  const END = { throw: 'JOB_DEAD', return: 'INVALID_RESULT', good: 'good' };
  expect(ends).toEqual(payloads.map(([kind]) => END[kind]));
  expect(runs).toBe(payloads.length);
  for (const { payload, state, errors } of await jobs('hostile')) {
    expect([state, errors.length]).toEqual(payload[0] === 'throw' ? ['dead', 1] : ['completed', 0]);
    expect(JSON.stringify(errors).length).toBeLessThan(15_000);
  }
});

test('the log names a failed job, but not its payload, even if the error quotes it', async () => {
  const quote = ({ payload }) => Promise.reject(new TypeError(`bad card ${payload}`));
  const app = await start({ providers: [handler('log', quote, { maxAttempts: 1 })] });
  const { id } = await app.queue.enqueue('log', '4111-secret');
  await until(() => app.logs.some((line) => line.includes(`Job ${id} of "log"`)));
  expect(app.logs.join()).not.toContain('secret');
  expect((await jobRow(id)).errors[0].message).toBe('bad card 4111-secret');
});
