import { defineChannel } from '@pg-queue/notifier';
import { createDatabase, times } from '../support/index.js';
import { record, startNotifier } from './notifier-harness.js';

const db = await createDatabase();
const Orders = defineChannel('orders');

test('each key is a channel of its own, and all share one LISTEN', async () => {
  const { notifier, listening } = await startNotifier(db);
  const odd = `"\n\x02${'é'.repeat(248)}`;
  const channels = [
    Orders,
    Orders.for(7),
    Orders.for(odd),
    ...times(1000, (n) => Orders.for(`k${n}`)),
  ];
  const [plain, seven, strange, ...others] = await Promise.all(
    channels.map((channel) => record(notifier, channel)),
  );
  const large = 'x'.repeat(1024 * 1024 - 2);

  await notifier.notify(Orders.for('7'), { paid: true });
  await notifier.notify(Orders.for(odd), large);
  await notifier.notify(Orders, 'for all');

  expect(await plain.first(1)).toEqual(['for all']);
  expect(seven.seen).toEqual([{ paid: true }]);
  expect(strange.seen).toEqual([large]);
  expect(others.flatMap(({ seen }) => seen)).toEqual([]);
  expect(await listening()).toEqual(['orders']);
});

test('SQL can notify a key, and a key that has left gets nothing', async () => {
  const { notifier } = await startNotifier(db);
  const [gone, kept] = [
    await record(notifier, Orders.for('a')),
    await record(notifier, Orders.for('b')),
  ];
  gone.unsubscribe();
  await db.query(`
    select pg_notify('orders', chr(2) || to_json(key) || chr(10) || '{"n": 1}')
    from unnest(array['a', 'b']) key`);
  expect(await kept.first(1)).toEqual([{ n: 1 }]);
  expect(gone.seen).toEqual([]);
});

test('every key gets the gaps of a lost connection', async () => {
  const { notifier, connection } = await startNotifier(db);
  const keyed = await record(notifier, Orders.for('a'));
  await db.query(
    `select pg_terminate_backend(${await connection.query('select pg_backend_pid()')})`,
  );
  expect(await keyed.first(2)).toEqual(['gap:disconnected', 'gap:reconnected']);
});

test.each(['', 'x'.repeat(501), 'a\0', undefined, 1.5, {}])('the key %# is refused', (key) => {
  expect(() => Orders.for(key as string)).toThrow(/The key of channel "orders" .*500 bytes/);
});

test('a key cannot have a key', () => {
  expect(() => Orders.for('a').for('b')).toThrow(/already has a key/);
});
