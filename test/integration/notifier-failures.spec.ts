import { jest } from '@jest/globals';
import { defineChannel, Notifier, notifyTrigger, outboxRelay, payloads } from 'nestjs-pg-queue';
import { map } from 'rxjs';
import { createDatabase, query, session, until } from '../support/index.js';
import { startApp } from '../support/nest-app.js';
import { record, startNotifier } from './notifier-harness.js';

const db = await createDatabase();
const fail = (thrown) => {
  throw thrown;
};
const revoked = Proxy.revocable({}, {});
revoked.revoke();

test.each([
  ['a JSON channel', defineChannel('json'), { email: 'ann@example.com' }],
  ['JSON in a text channel', 'text', '{"email":"ann@example.com"}'],
])(
  "a handler's message and cause are logged, with the values of %s masked",
  async (_, channel, payload) => {
    const { notifier, logs } = await startNotifier(db);
    await notifier.subscribe(channel, async () =>
      fail(new Error('no user ann@example.com', { cause: { status: 402 } })),
    );
    await notifier.notify(channel, payload);
    await until(() => logs.length > 0);
    expect(logs[0]).toMatch(/no user \[masked\].*status: 402[^]*notifier-failures\.spec/);
    expect(logs[0]).not.toContain('ann@');
  },
);

test.each([
  ['throws what cannot be read', () => fail(revoked.proxy)],
  ['rejects with a symbol', () => Promise.reject(Symbol('why'))],
  ['returns a thenable that throws', () => ({ then: () => fail(null) })],
  ['returns what cannot be read', () => revoked.proxy],
])('code that %s is on record, and goes on being called', async (_, code) => {
  const { notifier, logs } = await startNotifier(db);
  await notifier.subscribe('a', code);
  notifier.listen('a').subscribe(code);
  notifier.listen('a').pipe(payloads()).subscribe({ next: code });
  await Promise.all([notifier.notify('a', '1'), notifier.notify('a', '2')]);
  await until(() => logs.length === 6);
  expect(notifier.counters.handlerErrors).toBe(6);

  const loads = [() => 'loaded', code];
  const cache = notifier.cache('a', () => loads.pop()());
  expect(
    await cache.get('k').then(
      () => 'kept',
      () => 'failed',
    ),
  ).toBe('failed');
  expect(await cache.get('k')).toBe('loaded');
});

test("an operator's failure, and an observer's of the state, are logged", async () => {
  const { notifier, logs } = await startNotifier(db);
  notifier.state$.subscribe(() => fail(new Error('in the observer')));
  const piped = notifier.listen('a').pipe(map(({ payload }) => fail(new Error(`in ${payload}`))));
  const handled = [];
  piped.subscribe();
  piped.subscribe({ error: (error) => handled.push(error.message) });
  await notifier.ready('a');
  await notifier.notify('a', 'private');
  await until(() => handled.length > 0);
  expect(handled).toEqual(['in private']);
  expect(logs).toEqual([
    expect.stringContaining('in the observer'),
    expect.stringContaining('in [masked]'),
  ]);
});

test('a storm of failures is summed up', async () => {
  const { notifier, connection, logs } = await startNotifier(db);
  await notifier.subscribe('a', () => fail(new Error('down')));
  jest.useFakeTimers();
  for (let count = 0; count < 500; count++)
    connection.onEvent({ type: 'message', channel: 'a', payload: '' });
  jest.runOnlyPendingTimers();
  jest.useRealTimers();
  expect(logs).toHaveLength(11);
  expect(logs[10]).toContain('490 more times');
});

test('a statement that the listener gives up on does not wait on in the server', async () => {
  const { connection } = await startNotifier(db);
  const pid = await connection.query('SELECT pg_backend_pid()');
  await session(db.directUrl, 'SELECT pg_advisory_lock(1)');
  await expect(
    connection.query('SELECT pg_advisory_lock(1)', [], { timeoutMs: 500 }),
  ).rejects.toThrow('no reply');
  await until(
    async () => (await db.query(`SELECT FROM pg_stat_activity WHERE pid = ${pid}`)).length === 0,
  );
});

test('in LATIN1, JSON carries any character, and other text is refused without harm to the transaction', async () => {
  const latin = await createDatabase();
  await query(db.directUrl, `DROP DATABASE ${latin.name}`);
  await db.query(`CREATE DATABASE ${latin.name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0`);
  const { app, dataSource } = await startApp(latin);
  const [notifier, json] = [app.get(Notifier), defineChannel('json')];
  const { first } = await record(notifier, json);
  await dataSource.transaction(async (manager) => {
    const codeOf = (channel, payload) =>
      notifier.notify(channel, payload, { manager }).catch(({ code }) => code);
    expect(await codeOf('text', '😀')).toBe('INVALID_PAYLOAD');
    expect(await codeOf('😀', 'a')).toBe('INVALID_NAME');
    expect(await codeOf(json, '€'.repeat(300_000))).toBe('PAYLOAD_TOO_LARGE');
    await notifier.notify(json, '😀', { manager });
  });
  expect(await first(1)).toEqual(['😀']);
});

test('an option or argument that a call does not take is refused, and nothing is sent', async () => {
  const { notifier, statements, listening } = await startNotifier(db);
  const before = statements.length;
  const [run, more] = [() => {}, { more: 1 }];
  for (const call of [
    () => notifier.notify('a', 'x', more),
    () => notifier.notify('a', 'x', {}, more),
    () => notifier.subscribe('a', run, more),
    () => notifier.subscribe('a', run, {}, more),
    () => notifier.listen('a', more),
    () => notifier.ready('a', more),
    () => notifier.cache('a', run, more),
    () => notifier.cache('a', run, {}, more),
    () => defineChannel('a', {}, more),
    () => notifyTrigger({ table: 't', channel: 'a' }, more),
    () => outboxRelay('q', { client: 'C', handler: more }),
    () => outboxRelay('q', { client: 'C' }, more),
  ]) {
    await expect((async () => call())()).rejects.toMatchObject({ code: 'INVALID_OPTION' });
  }
  expect([statements.length, await listening()]).toEqual([before, []]);

  const cache = notifier.cache('a', (key) => key);
  await expect(cache.get('k', more)).rejects.toThrow('only a key');
  expect(await Promise.all(['k', 'l'].map(cache.get))).toEqual(['k', 'l']);
});
