import { z } from 'zod';
import { defineChannel } from '@pg-queue/notifier';
import { createDatabase, gate, query } from '../support/index.js';
import { numbers, record, startNotifier } from './notifier-harness.js';

const db = await createDatabase();
const MIB = 1024 * 1024;

test('in a transaction, a notification is sent on commit and not on rollback', async () => {
  const { notifier, transaction } = await startNotifier(db);
  const { first } = await record(notifier, 'tx');
  await transaction('ROLLBACK', (manager) => notifier.notify('tx', 'rolled back', { manager }));
  await transaction('COMMIT', async (manager) => {
    await notifier.notify('tx', 'committed', { manager });
    await notifier.notify('tx', 'outside');
  });
  expect(await first(2)).toEqual(['outside', 'committed']);
});

test('a refused payload leaves the transaction usable', async () => {
  const { notifier, transaction } = await startNotifier(db);
  const { first } = await record(notifier, 'tx');
  const typed = defineChannel('tx', { schema: z.object({ at: z.date() }) });
  await transaction('COMMIT', async (manager) => {
    for (const [channel, payload, code] of [
      ['tx', 'é'.repeat(MIB / 2) + 'x', 'PAYLOAD_TOO_LARGE'],
      ['tx', 'a\0', 'INVALID_PAYLOAD'],
      ['tx', '\ud83d', 'INVALID_PAYLOAD'],
      ['tx', { a: 1 }, 'INVALID_PAYLOAD'],
      [defineChannel('tx'), { a: 1n }, 'INVALID_PAYLOAD'],
      [defineChannel('tx'), 'x'.repeat(MIB), 'PAYLOAD_TOO_LARGE'],
      // Subscribers would get a string, which this schema refuses.
      [typed, { at: new Date() }, 'INVALID_PAYLOAD'],
      ['x'.repeat(64), '', 'INVALID_NAME'],
    ]) {
      await expect(notifier.notify(channel, payload, { manager })).rejects.toMatchObject({ code });
    }
    await notifier.notify('tx', undefined, { manager });
  });
  expect(await first(1)).toEqual(['']);
});

test('concurrent calls share a statement and keep their order', async () => {
  const { notifier, statements } = await startNotifier(db);
  const { first } = await record(notifier, 'many');
  statements.length = 0;
  await Promise.all(numbers(500).map((n) => notifier.notify('many', n)));
  expect(statements).toHaveLength(1);
  expect(await first(500)).toEqual(numbers(500));
});

test('equal notifications from different calls all arrive, in order', async () => {
  const { notifier } = await startNotifier(db);
  const { first } = await record(notifier, 'equal');
  const odd = `'$$; \\ "😀"`;
  const sent = ['a', 'a', '', odd, 'a', '', odd, 'x'.repeat(20_000), odd, 'end'];
  await Promise.all(sent.map((payload) => notifier.notify('equal', payload)));
  expect(await first(sent.length)).toEqual(sent);
});

test('an async schema keeps the order, and a refusal fails only its own call', async () => {
  const { notifier } = await startNotifier(db);
  const release = gate();
  const schema = z.number().refine(async (n) => (n === 1 && (await release), n !== 2));
  const channel = defineChannel('async', { schema });
  const { first } = await record(notifier, channel);
  const calls = Promise.allSettled([1, 2, 3].map((n) => notifier.notify(channel, n)));
  await notifier.notify('another channel');
  release.open();
  expect((await calls).map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
  expect(await first(2)).toEqual([1, 3]);
});

test('large payloads arrive whole, even equal ones in one transaction', async () => {
  const { notifier, transaction } = await startNotifier(db);
  const { first } = await record(notifier, 'big');
  const sent = ['x'.repeat(7999), 'x'.repeat(8000), 'x'.repeat(8000), '😀'.repeat(MIB / 4)];
  sent.push('\x01pgq:0123456789abcdef:1/2:looks like a piece');
  await transaction('COMMIT', async (manager) => {
    for (const payload of sent) await notifier.notify('big', payload, { manager });
  });
  await Promise.all(sent.map((payload) => notifier.notify('big', payload)));
  expect(await first(10)).toEqual([...sent, ...sent]);
});

test('any JSON value makes the trip on a typed channel', async () => {
  const { notifier } = await startNotifier(db);
  const channel = defineChannel('json');
  const { first } = await record(notifier, channel);
  const sent = [null, 0, '', false, ['\0', '\ud83d'], { text: '€'.repeat(100_000) }];
  await Promise.all(sent.map((payload) => notifier.notify(channel, payload)));
  expect(await first(sent.length)).toEqual(sent);
});

test('closing sends what is still waiting', async () => {
  const { first } = await record((await startNotifier(db)).notifier, 'last');
  const { notifier } = await startNotifier(db);
  for (const n of numbers(3)) void notifier.notify('last', n);
  await notifier.close();
  expect(notifier.counters.sent).toBe(3);
  expect(await first(3)).toEqual(numbers(3));
});

test('a character that the database lacks fails only its own call or channel', async () => {
  const latin = await createDatabase();
  await query(db.directUrl, `DROP DATABASE ${latin.name}`);
  await db.query(`CREATE DATABASE ${latin.name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0`);
  const { notifier } = await startNotifier(latin);
  const [good, bad] = await Promise.allSettled([record(notifier, 'é'), record(notifier, '😀')]);
  expect(bad.reason).toMatchObject({ code: 'INVALID_NAME' });
  const calls = await Promise.allSettled(
    ['a', '😀', 'é'].map((text) => notifier.notify('é', text)),
  );
  expect(calls.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
  expect(await good.value.first(2)).toEqual(['a', 'é']);
});
