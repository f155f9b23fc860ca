import { firstValueFrom, lastValueFrom } from 'rxjs';
import { createNotifier, record, startNotifier } from '../integration/notifier-harness.js';
import { createDatabase, query, startPooler, startProxy } from '../support/index.js';
import { startPinningProxy } from './pinning-proxy.js';

const db = await createDatabase();
const UNAVAILABLE = {
  code: 'NOTIFICATIONS_UNAVAILABLE',
  message: expect.stringMatching(/transaction pooler.*`listener` option/),
};
const [rotating, single, session] = await Promise.all([
  startPooler(db.directUrl),
  startPooler(db.directUrl, { default_pool_size: 1 }),
  startPooler(db.directUrl, { pool_mode: 'session' }),
]);
await Promise.all([1, 2, 3].map(() => query(rotating.url, 'SELECT pg_sleep(0.1)')));

test.each([
  ['that rotates its backends', rotating.url, rotating.url],
  ['with one backend', single.url, single.url],
  ['that only the listener uses', db.directUrl, single.url],
])('a transaction pooler %s is found out, and keeps no LISTEN', async (_, url, directUrl) => {
  const { notifier, connection, logs } = createNotifier({ url, directUrl });
  const early = expect(notifier.subscribe('a', () => {})).rejects.toMatchObject(UNAVAILABLE);
  await connection.start();
  await early;
  await expect(firstValueFrom(notifier.listen('a'))).rejects.toMatchObject(UNAVAILABLE);
  expect([notifier.state, connection.ownsSession]).toEqual(['disabled', false]);
  expect(logs).toEqual([notifier.unavailableReason]);
  for (let turn = 0; turn < 6; turn++) {
    expect(await connection.query('SELECT count(*) FROM pg_listening_channels()')).toBe('0');
  }
});

test('with listening off, it still knows that a pooled session is not its own', async () => {
  const { url } = rotating;
  const { connection } = await startNotifier({ url, directUrl: url, listen: false });
  expect(connection).toMatchObject({ connected: true, ownsSession: false });
});

test.each([
  ['a direct listener', db.directUrl],
  ['a listener through a session pooler', session.url],
])('with %s, everything works through the pooler', async (_, directUrl) => {
  const { notifier, connection } = await startNotifier({ url: rotating.url, directUrl });
  const { first } = await record(notifier, 'a');
  const sent = ['x', 'x', 'y'.repeat(50_000)];
  await Promise.all(sent.map((payload) => notifier.notify('a', payload)));
  expect(await first(3)).toEqual(sent);
  expect(connection.ownsSession).toBe(true);
});

test('a pooler that later takes over the address fails the subscribers', async () => {
  const proxy = await startProxy(db.directUrl);
  const { notifier, connection } = await startNotifier({ url: rotating.url, directUrl: proxy.url });
  const ended = lastValueFrom(notifier.listen('a'));
  await notifier.ready('a');
  proxy.retarget(rotating.url);
  proxy.cut();
  await Promise.all([
    expect(ended).rejects.toMatchObject(UNAVAILABLE),
    firstValueFrom(connection.connects$),
  ]);
  expect(connection.ownsSession).toBe(false);
});

test('a proxy that shares backends until LISTEN pins the session delivers', async () => {
  const url = await startPinningProxy(db.directUrl);
  const { notifier, connection, logs } = await startNotifier({ url, directUrl: url });
  const { first } = await record(notifier, 'a');
  await notifier.notify('a', 'x');
  expect(await first(1)).toEqual(['x']);
  expect([notifier.state, connection.ownsSession, logs]).toEqual(['listening', true, []]);
});

test("the server's idle limit is lifted only for a session that is the listener's own", async () => {
  const limited = await createDatabase();
  await limited.query(`ALTER DATABASE "${limited.name}" SET idle_session_timeout = '1h'`);
  const limitBehind = async (directUrl: string) => {
    const { connection } = await startNotifier({ url: limited.directUrl, directUrl });
    return connection.query('SHOW idle_session_timeout');
  };
  const shared = await startPooler(limited.directUrl, { default_pool_size: 1 });
  expect(await limitBehind(limited.directUrl)).toBe('0');
  expect(await limitBehind(await startPinningProxy(limited.directUrl))).toBe('0');
  expect(await limitBehind(shared.url)).toBe('1h');
});
