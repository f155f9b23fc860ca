import { createNotifier, record, startNotifier } from '../integration/notifier-harness.js';
import { query, startCluster, startProxy, until } from '../support/index.js';

const BOTH_GAPS = ['gap:disconnected', 'gap:reconnected'];
const primary = await startCluster();

test('listening resumes after Postgres crashes, and notify fails in between', async () => {
  const { notifier } = await startNotifier({ url: primary.url, directUrl: primary.url });
  const { first } = await record(notifier, 'a');
  await primary.stop('immediate');
  await first(1);
  await expect(notifier.notify('a', 'lost')).rejects.toThrow();
  await primary.start();
  await first(2);
  await notifier.notify('a', 'back');
  expect(await first(3)).toEqual([...BOTH_GAPS, 'back']);
});

test('a password that a pool hides from spreading still reaches the server', async () => {
  const { hostname: host, port, username: user, password, pathname } = new URL(primary.url);
  const config = { host, port: Number(port), user, database: pathname.slice(1) };
  let read = false;
  Object.defineProperty(config, 'password', { get: () => ((read = true), password) });
  const { connection } = createNotifier({ url: primary.url, directUrl: '', config });
  await connection.start();
  expect([read, connection.connected]).toEqual([true, true]);
});

test('a standby behind the same address is retried until it is promoted', async () => {
  const standby = await primary.createStandby();
  const proxy = await startProxy(primary.url);
  const { notifier, connection, logs } = await startNotifier({
    url: proxy.url,
    directUrl: proxy.url,
  });
  const { seen, first } = await record(notifier, 'a');
  proxy.retarget(standby.url);
  proxy.cut();
  await until(() => logs.some((line) => line.includes('read-only')));
  expect([connection.connected, ...seen]).toEqual([false, 'gap:disconnected']);
  await standby.promote();
  await first(2);
  await query(standby.url, `NOTIFY a, 'promoted'`);
  expect(await first(3)).toEqual([...BOTH_GAPS, 'promoted']);
});

test('a session that turns read-only is replaced', async () => {
  const { connection } = await startNotifier({ url: primary.url, directUrl: primary.url });
  await connection.query('SET default_transaction_read_only = on');
  const write = () => connection.query('CREATE TEMP TABLE written (); SELECT 1');
  await expect(write()).rejects.toMatchObject({ code: '25006' });
  expect(await until(write)).toBe('1');
});
