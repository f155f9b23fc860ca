import { withFilter } from 'graphql-subscriptions';
import { defineChannel } from 'nestjs-pg-queue';
import { PgPubSub } from 'nestjs-pg-queue/graphql';
import { createDatabase, eventually, times } from '../support/index.js';
import { startPod } from './stored-channels-harness.js';

const db = await createDatabase();
const pod = await startPod(db);
const pubSub = new PgPubSub(pod.notifier);
const Triggers = defineChannel('graphql', { keepFor: '5m' });

const other = new PgPubSub((await startPod(db)).notifier);

test('values arrive as they were, and look-alikes stay plain', async () => {
  const payloads = [
    { at: new Date(5), deep: [{ n: 2n ** 70n, bytes: Buffer.from('ab') }], none: undefined },
    new Map([['tags', new Set([new Date(7)])]]),
    undefined,
    null,
    JSON.parse('{"__proto__": {"$types": {"value": "Date"}, "value": "2020-01-01"}}'),
    [null, { $types: { value: 'BigInt' }, value: '1' }],
  ];
  const seen: unknown[] = [];
  const id = await pubSub.subscribe('rich', (each) => seen.push(each));
  for (const payload of payloads) await other.publish('rich', payload);
  await eventually(() => expect(seen).toStrictEqual(payloads));
  pubSub.unsubscribe(id);
});

test("release 0.2's plain payloads arrive, and one with a date is a gap", async () => {
  const iterator = pubSub.asyncIterableIterator('old');
  const first = iterator.next();
  await pod.notifier.notify(Triggers.for('old'), [{ n: 1 }]);
  await pod.notifier.notify(Triggers.for('old'), [{ at: '5' }, ['date', 'at']]);
  expect((await first).value).toEqual({ n: 1 });
  await expect(iterator.next()).rejects.toMatchObject({ code: 'MESSAGES_MISSED' });
});

test('what is published right after next() arrives, from any pod, and nothing from before', async () => {
  for (let round = 0; round < 20; round++) {
    const [one, two] = [`one:${round % 3}`, `two:${round % 3}`];
    await pubSub.publish(one, 'before');
    const iterator = pubSub.asyncIterableIterator([one, two]);
    const results = times(3, () => iterator.next());
    const publisher = round % 2 ? other : pubSub;
    await Promise.all([two, one, two].map((trigger, n) => publisher.publish(trigger, n)));
    expect((await Promise.all(results)).map(({ value }) => value)).toEqual([0, 1, 2]);
    await iterator.return();
  }
});

test('an iterator keeps the order of several triggers, and a slow one loses nothing', async () => {
  const iterator = pubSub.asyncIterableIterator<number>(['even', 'odd']);
  const first = iterator.next();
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
  const first = iterator.next();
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
  const first = pubSub.asyncIterableIterator('never').next();
  await pod.close();
  expect(await first).toEqual({ done: true, value: undefined });
});
