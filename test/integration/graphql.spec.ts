import { withFilter } from 'graphql-subscriptions';
import { defineChannel } from 'nestjs-pg-queue';
import { PgPubSub } from 'nestjs-pg-queue/graphql';
import { createDatabase, eventually, times } from '../support/index.js';
import { startPod } from './stored-channels-harness.js';

const db = await createDatabase();
const pod = await startPod(db);
const pubSub = new PgPubSub(pod.notifier);
const Triggers = defineChannel('graphql', { keepFor: '5m' });

/** Starts the iterator, and gives its first result once it is subscribed. */
async function begin(iterator: AsyncIterator<unknown>) {
  const first = iterator.next();
  await pod.notifier.ready(Triggers);
  return { first };
}

test('dates, bigints and bytes arrive as they were, and look-alikes stay plain', async () => {
  const payload = JSON.parse('{"__proto__": {"list": [["date", "at"]]}}');
  Object.assign(payload, { at: new Date(5), deep: [{ n: 2n ** 70n, bytes: Buffer.from('ab') }] });
  const seen: unknown[] = [];
  const id = await pubSub.subscribe('rich', (each) => seen.push(each));
  await pubSub.publish('rich', payload);
  await pubSub.publish('rich', new Date(7));
  await eventually(() => expect(seen).toEqual([payload, new Date(7)]));
  expect(payload.at).toEqual(new Date(5));
  pubSub.unsubscribe(id);
});

test('an iterator keeps the order of several triggers, and a slow one loses nothing', async () => {
  const iterator = pubSub.asyncIterableIterator<number>(['even', 'odd']);
  const { first } = await begin(iterator);
  await Promise.all(times(500, (n) => pubSub.publish(n % 2 ? 'odd' : 'even', n)));
  const seen = [(await first).value];
  for await (const n of iterator) if (seen.push(n) === 500) break;
  expect(seen.slice(0, 100)).toEqual(times(100, (n) => n));
  expect(seen.toSorted((a, b) => a - b)).toEqual(times(500, (n) => n));
  await expect(pod.notifier.ready(Triggers)).rejects.toMatchObject({ code: 'INVALID_STATE' });
});

test('withFilter works, and a publish follows its transaction', async () => {
  const iterator = await withFilter(
    () => pubSub.asyncIterableIterator('paid'),
    (n) => n !== 1,
  )();
  const { first } = await begin(iterator);
  await pod.dataSource
    .transaction((manager) =>
      pubSub.publish('paid', 0, { manager }).then(() => Promise.reject(new Error())),
    )
    .catch(() => undefined);
  await pod.dataSource.transaction(async (manager) => {
    for (const n of [1, 2]) await pubSub.publish('paid', n, { manager });
  });
  expect(await first).toEqual({ done: false, value: 2 });
  await iterator.return!();
});

test('bad input is refused by name', async () => {
  await expect(pubSub.publish('x'.repeat(501), 1)).rejects.toMatchObject({ code: 'INVALID_NAME' });
  await expect(pubSub.asyncIterableIterator('').next()).rejects.toMatchObject({
    code: 'INVALID_NAME',
  });
  const cycle: unknown[] = [];
  await expect(pubSub.publish('x', (cycle.push(cycle), cycle))).rejects.toMatchObject({
    code: 'INVALID_PAYLOAD',
  });
  expect(() => new PgPubSub(undefined as never)).toThrow(/Notifier/);
});

test('a shutdown ends the iterators', async () => {
  const { first } = await begin(pubSub.asyncIterableIterator('never'));
  await pod.close();
  expect(await first).toEqual({ done: true, value: undefined });
});
