import { defineQueue, defineTopic, JobSubscription, type Job, QueueAdmin } from 'nestjs-pg-queue';
import { z } from 'zod';
import { gate, times, until } from '../support/index.js';
import { countCalls, jobsHarness, refusal } from './jobs-harness.js';
import { subscriber } from './topics-harness.js';

const { db, start, jobs, payloadsOf, reaches } = await jobsHarness();
const queuesOf = (published) => published.map(({ queue }) => queue);

test('each subscribed queue gets a job of its own, in this app or another', async () => {
  const failing = () => Promise.reject(new Error('down'));
  await start({ providers: [subscriber('mail', ['paid']), subscriber('crm', ['paid'], failing)] });
  const { queue } = await start({ providers: [subscriber('books', ['paid', 'paid.**'])] });

  const published = await queue.publish('paid', { id: 7 }, { maxAttempts: 1 });
  expect(published).toEqual(
    ['books', 'crm', 'mail'].map((queue) => ({ queue, id: expect.any(String), duplicate: false })),
  );
  expect(await queue.result(published[0].id)).toEqual(['paid', { id: 7 }]);
  expect(await queue.result(published[2].id)).toEqual(['paid', { id: 7 }]);
  await reaches(published[1].id, 'dead');
  expect(await queue.publish('unheard', 1)).toEqual([]);
});

test('a star is one part of a name, two are any number, and all else is literal', async () => {
  const patterns = { one: 'a.*', any: 'a.**', middle: 'a.*.c', last: '**.c', odd: 'x+(y)[\\$.*' };
  const providers = Object.entries(patterns).map(([name, pattern]) => subscriber(name, [pattern]));
  const { queue } = await start({ providers, workers: false });
  const matches = async (topic) => queuesOf(await queue.publish(topic, 1));

  expect(await matches('a')).toEqual(['any']);
  expect(await matches('a.b')).toEqual(['any', 'one']);
  expect(await matches('a.b.c')).toEqual(['any', 'last', 'middle']);
  expect(await matches('ab.bc')).toEqual([]);
  expect(await matches('x+(y)[\\$.z')).toEqual(['odd']);
  expect(await matches('xxy.z')).toEqual([]);
});

test('a publish commits or rolls back with its transaction', async () => {
  const { queue, dataSource } = await start({ providers: [subscriber('tx', ['tx.done'])] });
  const rolledBack = dataSource.transaction(async (manager) => {
    await queue.publish('tx.done', 'never', { manager });
    await queue.publishMany('tx.done', [{ payload: 'never' }], { manager });
    throw new Error('undo');
  });
  await expect(rolledBack).rejects.toThrow('undo');
  const [{ id }] = await dataSource.transaction(async (manager) => {
    const refused = queue.publish('tx.*', 1, { manager });
    await expect(refused).rejects.toMatchObject(refusal('INVALID_NAME', /Only a subscription/));
    return queue.publish('tx.done', 'kept', { manager });
  });
  await queue.result(id);
  expect(await payloadsOf('tx')).toEqual(['kept']);
});

test("a topic's schema checks the publish, and transforms the subscriber's payload", async () => {
  const Typed = defineTopic('typed', { schema: z.object({ n: z.string().transform(Number) }) });
  const seen = (job: Job) => [job.topic ?? null, job.payload, job.meta, job.group ?? null];
  const { queue, run } = await start({ providers: [subscriber('typed', [Typed], seen)] });

  await expect(queue.publish(Typed, { n: 1 })).rejects.toMatchObject(refusal('INVALID_PAYLOAD'));
  const [{ id }] = await queue.publish(Typed, { n: '1' }, { meta: { by: 'me' }, group: 'acme' });
  expect(await queue.result(id)).toEqual(['typed', { n: 1 }, { by: 'me' }, 'acme']);
  expect(await run('typed', 'direct')).toEqual([null, 'direct', {}, null]);
});

test('topics, queues and patterns cannot be mixed up', async () => {
  const { queue } = await start();
  await expect(queue.enqueue(defineTopic('t'), 1)).rejects.toThrow(/is a topic, not a queue/);
  await expect(queue.publish(defineQueue('q'), 1)).rejects.toThrow(/is not a topic/);
  expect(() => JobSubscription('order*')).toThrow(/must stand alone/);
  expect(() => JobSubscription('a', 'b')).toThrow(/may be repeated/);
});

test.each([3, 3000])('publishMany of %i keeps their order, keys and text', async (count) => {
  const [topic, ...queues] = [`many${count}`, `many${count}-a`, `many${count}-b`];
  const providers = queues.map((name) => subscriber(name, [topic]));
  const { queue, app } = await start({ providers, workers: false });
  const [free, { id: taken }] = await queue.publish(topic, 0, { unique: 'key' });
  await app.get(QueueAdmin).delete(free.id);
  const events = times(count, (n) => ({ payload: `\0${n}`, ...(n === 1 && { unique: 'key' }) }));

  const published = await queue.publishMany(topic, events);
  expect(published.map(queuesOf)).toEqual(times(count, () => queues));
  expect(published[1]).toMatchObject([{ duplicate: false }, { duplicate: true, id: taken }]);
  expect((await jobs(queues[0])).map(({ id, payload }) => [id, payload])).toEqual(
    events.map(({ payload }, n) => [published[n][0].id, payload]),
  );
});

test('concurrent publishes share a statement, whatever their topics', async () => {
  const providers = [subscriber('even', ['n.0']), subscriber('every', ['n.*'])];
  const { queue } = await start({ providers });
  const statements = countCalls('publish_many');
  const all = await Promise.all(times(40, (n) => queue.publish(`n.${n % 2}`, n)));
  expect(statements()).toBe(1);
  expect(await Promise.all(all.map((jobs) => queue.result(jobs.at(-1).id)))).toEqual(
    times(40, (n) => [`n.${n % 2}`, n]),
  );
  expect(await payloadsOf('even')).toEqual(times(20, (n) => 2 * n));
});

test('a key that an open transaction holds delays no other publish', async () => {
  const providers = [subscriber('held-a', ['held']), subscriber('held-b', ['held'])];
  const { queue, dataSource } = await start({ providers, workers: false });
  const [holding, release] = [gate(), gate()];
  const open = dataSource.transaction(async (manager) => {
    holding.open(await queue.publish('held', 'first', { unique: 'k', manager }));
    await release;
  });
  const first = await holding;
  const waiting = queue.publish('held', 'second', { unique: 'k' });
  expect(await queue.publish('held', 'other', { unique: 'j' })).toHaveLength(2);
  expect(await payloadsOf('held-a')).toEqual(['other']);
  release.open();
  await open;
  expect(await waiting).toEqual(first.map((job) => ({ ...job, duplicate: true })));
});

test('SQL and TypeScript give an event the same key, which belongs to its topic', async () => {
  const { queue } = await start({ providers: [subscriber('keys', ['key.*'])], workers: false });
  const [{ id }] = await queue.publish('key.a', 1, { unique: '7' });
  const publish = async (topic) =>
    (await db.query(`select id from pgqueue.publish('${topic}', '2', '{"unique": "7"}')`))[0]['id'];
  expect(await publish('key.a')).toBe(id);
  expect(await publish('key.b')).not.toBe(id);
});

test('pgqueue.publish takes the same options, and wakes the subscribers', async () => {
  const providers = [subscriber('sql-a', ['sql.*']), subscriber('sql-b', ['sql.x'])];
  const { queue } = await start({ providers });
  const rows = await db.query(
    `select * from pgqueue.publish('sql.x', jsonb_build_object('n', 1), '{"group": "g"}')`,
  );
  expect(queuesOf(rows)).toEqual(['sql-a', 'sql-b']);
  expect(await queue.result(rows[1].id)).toEqual(['sql.x', { n: 1 }]);
  await db.query(`do $$ begin perform pgqueue.publish('sql.y', '2'); end $$`);
  await until(async () => (await jobs('sql-a'))[1].state === 'completed');
  await expect(db.query(`select pgqueue.publish('sql.*', '1')`)).rejects.toThrow(/cannot hold/);
  await expect(db.query(`select pgqueue.publish('sql.x', '1', '{"dely": 1}')`)).rejects.toThrow(
    /dely/,
  );
});
