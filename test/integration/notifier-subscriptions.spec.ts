import { AsyncLocalStorage } from 'node:async_hooks';
import { firstValueFrom, lastValueFrom, repeat, take, toArray } from 'rxjs';
import { z } from 'zod';
import { defineChannel, payloads } from '@pg-queue/notifier';
import { createDatabase, gate, until } from '../support/index.js';
import { createNotifier, numbers, record, recorder, startNotifier } from './notifier-harness.js';

const db = await createDatabase();
const send = (channel, payload) => db.query('SELECT pg_notify($1, $2)', [channel, payload]);
const burst = (channel, count) =>
  db.query('SELECT count(pg_notify($1, n::text)) FROM generate_series(0, $2 - 1) n', [
    channel,
    count,
  ]);

test('LISTEN starts with the first subscriber and ends after the last', async () => {
  const { notifier, listening } = await startNotifier(db);
  const first = await record(notifier, 'flags');
  const second = await record(notifier, 'flags');
  first.unsubscribe();
  first.unsubscribe();
  await db.query(`NOTIFY flags, 'x'`);
  expect(await second.first(1)).toEqual(['x']);
  expect(first.seen).toEqual([]);
  expect(await listening()).toEqual(['flags']);
  second.unsubscribe();
  await until(async () => (await listening()).length === 0);
});

test.each(['MixedCase', 'a"; UNLISTEN *; --', "it's $$ \\", 'é'.repeat(31) + 'x', '*'])(
  'the channel %s keeps exactly its name',
  async (name) => {
    const { notifier, listening } = await startNotifier(db);
    const event = firstValueFrom(notifier.listen(name));
    await notifier.ready(name);
    expect(await listening()).toEqual([name]);
    await notifier.notify(name, '{"a":1}');
    expect(await event).toEqual({ type: 'message', channel: name, payload: '{"a":1}' });
  },
);

test('bad names, handlers and options are refused', async () => {
  const { notifier } = await startNotifier(db);
  for (const name of ['', 'é'.repeat(32), 'a\0', undefined, { name: 'a' }]) {
    await expect(notifier.subscribe(name, () => {})).rejects.toMatchObject({
      code: 'INVALID_NAME',
    });
  }
  await expect(notifier.subscribe('a', 'handler')).rejects.toThrow('must be a function');
  await expect(notifier.subscribe('a', () => {}, { buffersize: 1 })).rejects.toThrow(
    '"bufferSize"?',
  );
  await expect(notifier.ready('a')).rejects.toThrow('has no subscriber');
  expect(() => defineChannel('a', { schema: {} })).toThrow('Standard Schema');
});

test('subscriptions made before the start are in force after it, with no gap', async () => {
  const { notifier, connection } = createNotifier(db);
  const early = record(notifier, 'early');
  expect(notifier.state).toBe('connecting');
  await Promise.all([connection.start(), connection.start()]);
  const { first } = await early;
  await send('early', 'x');
  expect(await first(1)).toEqual(['x']);
  expect(notifier.state).toBe('listening');
});

test('a subscriber that comes back during an event gets only the later ones', async () => {
  const { notifier } = await startNotifier(db);
  const again = notifier.listen('again').pipe(take(1), repeat(3), payloads(), toArray());
  const seen = lastValueFrom(again);
  await notifier.ready('again');
  await burst('again', 3);
  expect(await seen).toEqual(['0', '1', '2']);
});

test('a typed channel gives parsed payloads, and a gap for what it cannot read', async () => {
  const { notifier, logs } = await startNotifier(db);
  const channel = defineChannel('typed', { schema: z.object({ n: z.string().transform(Number) }) });
  const { first } = await record(notifier, channel);
  await send('typed', 'secret text');
  await send('typed', '{"n":["secret"]}');
  await notifier.notify(channel, { n: '7' });
  expect(await first(3)).toEqual(['gap:invalid', 'gap:invalid', { n: 7 }]);
  expect(logs).toEqual([expect.stringContaining('"typed"')]);
  expect(logs[0]).not.toContain('secret');
  expect(notifier.counters).toMatchObject({ received: 3, invalid: 2, sent: 1 });
});

test('a handler that throws or rejects is logged and stays subscribed', async () => {
  const { notifier, logs } = await startNotifier(db);
  const { handler, first } = recorder();
  await notifier.subscribe('throws', (event) => {
    if (event.payload === '0') throw new RangeError('out of range');
    return event.payload === '1' ? Promise.reject(undefined) : handler(event);
  });
  await burst('throws', 3);
  expect(await first(1)).toEqual(['2']);
  expect(logs).toEqual([
    expect.stringContaining('RangeError: out of range'),
    expect.stringContaining('undefined'),
  ]);
});

test('a slow handler delays no other, and gets a gap in place of the oldest events', async () => {
  const { notifier } = await startNotifier(db);
  const release = gate();
  const slow = recorder();
  await notifier.subscribe('busy', (event) => (slow.handler(event), release), { bufferSize: 5 });
  const fast = await record(notifier, 'busy');
  await burst('busy', 100);
  expect(await fast.first(100)).toEqual(numbers(100));
  await until(() => notifier.counters.dropped === 94);
  expect(slow.seen).toEqual(['0']);
  release.open();
  expect(await slow.first(7)).toEqual(['0', 'gap:overflow', ...numbers(5, 95)]);
});

test('a burst does not overflow a synchronous or instantly resolving handler', async () => {
  const { notifier } = await startNotifier(db);
  const [sync, instant] = [recorder(), recorder()];
  await notifier.subscribe('b', sync.handler, { bufferSize: 1 });
  await notifier.subscribe('b', async (event) => instant.handler(event), { bufferSize: 1 });
  await burst('b', 20_000);
  expect(await sync.first(20_000)).toEqual(numbers(20_000));
  expect(await instant.first(20_000)).toEqual(numbers(20_000));
});

test('unsubscribing drops what waits for the handler', async () => {
  const { notifier } = await startNotifier(db);
  const release = gate();
  const { handler, seen } = recorder();
  const subscription = await notifier.subscribe('left', (event) => (handler(event), release));
  const witness = await record(notifier, 'left');
  await burst('left', 3);
  await witness.first(3);
  subscription.unsubscribe();
  release.open();
  await send('left', 'last');
  await witness.first(4);
  expect(seen).toEqual(['0']);
});

test("handlers run outside the callers' async context, also after a reconnect", async () => {
  const storage = new AsyncLocalStorage();
  const { notifier, connection } = createNotifier(db);
  const stores = [];
  await storage.run('caller', async () => {
    await connection.start();
    await notifier.subscribe('context', async () => void stores.push(storage.getStore()));
    await connection.query('SELECT pg_terminate_backend(pg_backend_pid())').catch(() => {});
    await until(() => stores.length === 2);
    await notifier.notify('context');
  });
  await until(() => stores.length === 3);
  expect(stores).toEqual([undefined, undefined, undefined]);
});

test('closing completes the Observables and refuses further use', async () => {
  const { notifier, connection } = createNotifier(db);
  const states = lastValueFrom(notifier.state$.pipe(toArray()));
  const events = lastValueFrom(notifier.listen('closing').pipe(toArray()));
  await connection.start();
  await notifier.ready('closing');
  await Promise.all([notifier.close(), notifier.close()]);
  expect(await states).toEqual(['connecting', 'listening', 'closed']);
  expect(await events).toEqual([]);
  expect(await lastValueFrom(notifier.listen('later').pipe(toArray()))).toEqual([]);
  await expect(notifier.subscribe('later', () => {})).rejects.toMatchObject({ code: 'CLOSED' });
  await expect(notifier.notify('later')).rejects.toMatchObject({ code: 'CLOSED' });
});
