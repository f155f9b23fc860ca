import { jest } from '@jest/globals';
import fc from 'fast-check';
import { defineQueue, PgQueueError } from 'nestjs-pg-queue';
import { z } from 'zod';
import { handler } from '../support/nest-app.js';
import { countCalls, jobsHarness, refusal } from './jobs-harness.js';

const { db, start, jobs, reaches } = await jobsHarness();
const nested = (depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth));
const circular = { items: [] };
circular.items.push(circular);

test('any JSON value round-trips as a payload and as a result, with and without options', async () => {
  const { queue } = await start({ providers: [handler('echo', (job) => job.payload)] });
  const generated = fc.sample(fc.jsonValue({ stringUnit: 'binary' }), { seed: 7, numRuns: 150 });
  const values = [
    ...[null, false, 0, '', [], {}, 1e308, 5e-324, '\0', '\ud83d', '\\u0000', "'); --", '$1'],
    { '\0': '\ude00', error: 'not an error', snoozedMs: 5 },
    JSON.parse('{"__proto__": {"admin": true}}'),
    nested(1000),
    // Around the size from which a claim sends a payload apart.
    ...[497, 498, 499, 20_000].flatMap((length) => ['x'.repeat(length), null]),
    { large: '\0\ud83d é'.repeat(500) },
    ...generated,
  ];
  for (const options of [{}, { priority: 1, meta: { a: 'b' } }]) {
    const bulk = values.map((payload) => ({ payload, ...options }));
    const enqueued = await queue.enqueueMany('echo', bulk);
    const results = await Promise.all(enqueued.map(({ id }) => queue.result(id)));
    expect(results.map((one) => JSON.stringify(one))).toEqual(values.map((v) => JSON.stringify(v)));
  }
});

test('a payload of exactly the default limit runs', async () => {
  const app = await start({ providers: [handler('large', (job) => job.payload.length)] });
  const length = 16 * 2 ** 20 - '""'.length;
  expect(await app.run('large', 'x'.repeat(length))).toBe(length);
});

test('unusual queue names stay text', async () => {
  const names = [`it's "x"; --`, 'ünï 😀', '__proto__', '{a,b}\\', 'pgqueue.job', 'q'.repeat(200)];
  const app = await start({ providers: names.map((name) => handler(name, (job) => job.queue)) });
  const producer = await start();
  expect(await Promise.all(names.map((name) => app.run(name)))).toEqual(names);
  expect(await Promise.all(names.map((name) => producer.run(name)))).toEqual(names);
});

test('bad input is refused by name, before any SQL is sent', async () => {
  const { queue, dataSource } = await start();
  const payload = (value) => () => queue.enqueue('bad', value);
  const options = (value) => () => queue.enqueue('bad', 1, value);
  const many = (list, how?) => () => queue.enqueueMany('bad', list, how);
  const cases = [
    [payload(undefined), 'INVALID_PAYLOAD', /undefined/],
    [payload({ total: 1n }), 'INVALID_PAYLOAD', /"total" is a BigInt/],
    [payload({ a: [NaN] }), 'INVALID_PAYLOAD', /"a.0" is NaN/],
    [payload(new Map()), 'INVALID_PAYLOAD', /Map/],
    [payload(circular), 'INVALID_PAYLOAD', /circular/],
    [payload(nested(1001)), 'INVALID_PAYLOAD', /deeper than 1000/],
    [payload('x'.repeat(16 * 2 ** 20 - 1)), 'PAYLOAD_TOO_LARGE', /16777216/],
    ...['', 'a\0', '\ud83d', 'q'.repeat(201), undefined, null, 5, {}].map((name) => [
      () => queue.enqueue(name, 1),
      'INVALID_NAME',
      /queue name/,
    ]),
    ...['soon', '', -1, NaN, Infinity, '200y', null].map((delay) => [
      options({ delay }),
      'INVALID_OPTION',
      /delay/,
    ]),
    ...[new Date(NaN), '2030-02-30T00:00:00Z', '2030-01-01T09:00', 'tomorrow', 5].map((runAt) => [
      options({ runAt }),
      'INVALID_OPTION',
      /runAt/,
    ]),
    ...[{ a: 1 }, { a: 'x'.repeat(8192) }, new Map([['a', 'b']]), 'a'].map((meta) => [
      options({ meta }),
      'INVALID_OPTION',
      /meta/,
    ]),
    [options({ delay: 1, runAt: new Date() }), 'INVALID_OPTION', /delay and runAt/],
    [options({ priority: 1.5 }), 'INVALID_OPTION', /priority/],
    [options({ maxAttempts: 0 }), 'INVALID_OPTION', /maxAttempts/],
    [options({ keepFor: 'ever' }), 'INVALID_OPTION', /keepFor/],
    [options({ priorty: 1 }), 'INVALID_OPTION', /Did you mean "priority"/],
    [options(null), 'INVALID_OPTION', /an object/],
    [options(dataSource.manager), 'INVALID_OPTION', /Pass it as { manager }/],
    [many([], dataSource.createQueryRunner()), 'INVALID_OPTION', /Pass it as { manager }/],
    [many('jobs'), 'INVALID_OPTION', /a list/],
    [many([{ payload: 1 }, { userId: 1 }]), 'INVALID_OPTION', /index 1: It has no payload/],
    [many([{ payload: 1 }, { payload: 1n }]), 'INVALID_PAYLOAD', /index 1/],
    [many([{ payload: 1, manager: {} }]), 'INVALID_OPTION', /"manager"/],
    [many([{ payload: 1 }], { delay: 5 }), 'INVALID_OPTION', /"delay"/],
    [many(new Array(1_000_001)), 'INVALID_OPTION', /at most 1000000/],
  ];
  const counts = ['enqueue_one', 'enqueue_many'].map(countCalls);
  const enqueues = () => counts[0]!() + counts[1]!();
  for (const [call, code, message] of cases) {
    const error = await call().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(PgQueueError);
    expect(error).toMatchObject(refusal(code, message));
  }
  expect(await queue.enqueueMany('bad', [])).toEqual([]);
  expect(enqueues()).toBe(0);
  await queue.enqueue('bad', 1);
  expect(enqueues()).toBe(1);
});

test('maxPayloadBytes counts bytes', async () => {
  const { queue } = await start({ maxPayloadBytes: 10 });
  await queue.enqueue('bytes', '😀😀');
  await expect(queue.enqueue('bytes', '😀😀a')).rejects.toMatchObject(refusal('PAYLOAD_TOO_LARGE'));
});

test('a job that Postgres refuses fails alone in a shared batch, and takes a bulk call with it', async () => {
  const { queue } = await start();
  await db.query(`alter table pgqueue.job add check (queue <> 'shared' or payload::text <> '3')`);
  const calls = await Promise.allSettled([1, 2, 3, 4].map((n) => queue.enqueue('shared', n)));
  expect(calls.map((call) => call.reason?.code)).toEqual(
    [1, 2, 3, 4].map((n) => (n === 3 ? 'DATABASE_ERROR' : undefined)),
  );
  await expect(queue.enqueueMany('shared', [{ payload: 5 }, { payload: 3 }])).rejects.toThrow();
  expect((await jobs('shared')).map((job) => job.payload)).toEqual([1, 2, 4]);
});

describe('a schema', () => {
  test('is checked at enqueue, on the value as JSON', async () => {
    const { queue } = await start();
    const Typed = defineQueue('typed', { schema: z.object({ id: z.string() }) });
    const Dated = defineQueue('typed', { schema: z.date() });
    const invalid = (message) => refusal('INVALID_PAYLOAD', message);
    await expect(queue.enqueue(Typed, { id: 1 })).rejects.toMatchObject(invalid(/"typed".*id: /));
    await expect(queue.enqueue(Dated, new Date())).rejects.toMatchObject(invalid(/date/));
    await expect(
      queue.enqueueMany(Typed, [{ payload: { id: 'a' } }, { payload: {} }]),
    ).rejects.toMatchObject(invalid(/index 1/));
    expect(await jobs('typed')).toEqual([]);
  });

  test('stores its input, so a transform applies once, also on a retry', async () => {
    const Cents = defineQueue('cents', { schema: z.number().transform(async (n) => n * 100) });
    const secondTime = (job) => (job.attempt === 1 ? job.fail('again') : job.payload);
    const app = await start({ providers: [handler(Cents, secondTime, { backoff: () => 0 })] });
    expect(await app.run(Cents, 5)).toBe(500);
    expect(await jobs('cents')).toMatchObject([{ payload: 5, attempt: 2 }]);
  });

  test("that rejects on a worker leaves the job for a newer pod's retry", async () => {
    const Old = defineQueue('rollout', { schema: z.literal('v1') });
    const handle = jest.fn();
    const old = await start({ providers: [handler(Old, handle, { backoff: () => '1h' })] });
    const { id } = await old.queue.enqueue('rollout', 'v2');
    expect((await reaches(id, 'scheduled')).errors).toMatchObject([{ code: 'INVALID_PAYLOAD' }]);
    expect(handle).not.toHaveBeenCalled();
  });
});
