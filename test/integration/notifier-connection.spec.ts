import { firstValueFrom } from 'rxjs';
import { createDatabase, until } from '../support/index.js';
import { createNotifier, numbers, startNotifier } from './notifier-harness.js';

const db = await createDatabase();
const listeners = () =>
  db.query(`SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'nestjs-pg-queue listener'`);

test('all channels share one named connection, which is gone after close', async () => {
  const { notifier, connection, listening } = await startNotifier(db);
  await Promise.all(numbers(200).map((n) => notifier.subscribe(`channel ${n}`, () => {})));
  expect(await listening()).toHaveLength(200);
  expect(await listeners()).toHaveLength(1);
  expect(connection).toMatchObject({ connected: true, ownsSession: true });
  await Promise.all([connection.close(), connection.close()]);
  expect([connection.connected, notifier.state]).toEqual([false, 'closed']);
  await until(async () => (await listeners()).length === 0);
});

test('queries take turns, and a failed one keeps the connection', async () => {
  const { connection } = createNotifier(db);
  await expect(connection.query('SELECT 1')).rejects.toMatchObject({
    code: 'DATABASE_UNAVAILABLE',
  });
  const pids = [];
  connection.connects$.subscribe(() => pids.push(connection.query('SELECT pg_backend_pid()')));
  await connection.start();
  const results = await Promise.allSettled(
    [1, 0, 2].map((n) => connection.query('SELECT 2 / $1::int', [n])),
  );
  expect(results.map(({ value, reason }) => value ?? reason.code)).toEqual(['2', '22012', '1']);
  expect(await Promise.all(pids)).toEqual([await connection.query('SELECT pg_backend_pid()')]);
});

test('with listening off, the connection works and subscribing fails loudly', async () => {
  const { notifier, connection, statements } = await startNotifier({ ...db, listen: false });
  expect(statements).toEqual([]);
  expect([notifier.state, connection.ownsSession]).toEqual(['disabled', true]);
  expect(await connection.query('SELECT 1')).toBe('1');
  expect(notifier.unavailableReason).toContain('`listener: false`');
  const error = { code: 'NOTIFICATIONS_UNAVAILABLE', message: notifier.unavailableReason };
  await expect(firstValueFrom(notifier.listen('a'))).rejects.toMatchObject(error);
  await expect(notifier.subscribe('a', () => {})).rejects.toMatchObject(error);
  await expect(notifier.ready('a')).rejects.toMatchObject(error);
  let loads = 0;
  const cache = notifier.cache('a', () => ++loads);
  expect([await cache.get('k'), await cache.get('k')]).toEqual([1, 2]);
});

test('a listener on another database than the pool fails the start', async () => {
  const other = await createDatabase();
  const { connection } = createNotifier({ url: db.url, directUrl: other.directUrl });
  await expect(connection.start()).rejects.toThrow('same server and database');
});

test('closing before the start leaves it closed', async () => {
  const { connection } = createNotifier(db);
  await connection.close();
  await expect(connection.start()).rejects.toMatchObject({ code: 'CLOSED' });
  expect(connection.connected).toBe(false);
});
