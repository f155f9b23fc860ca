import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import {
  createNotifier,
  record,
  recorder,
  startNotifier,
} from '../integration/notifier-harness.js';
import {
  blockEventLoop,
  createDatabase,
  startProcess,
  startProxy,
  until,
} from '../support/index.js';

const db = await createDatabase();
const BOTH_GAPS = ['gap:disconnected', 'gap:reconnected'];
const QUICK = { pingAfterMs: 100, replyMs: 2000, connectMs: 2000 };

async function behindProxy(options = {}) {
  const proxy = await startProxy(db.directUrl);
  return { proxy, ...(await startNotifier({ ...db, directUrl: proxy.url, ...options })) };
}

test('a killed backend and refused reconnects give one gap at the loss and one after', async () => {
  const { proxy, notifier, connection, statements, logs } = await behindProxy();
  const { seen, first } = await record(notifier, 'a');
  const states = [];
  notifier.state$.subscribe((state) => states.push(state));
  statements.length = 0;
  proxy.refuse();
  await db.query('SELECT pg_terminate_backend($1)', [
    await connection.query('SELECT pg_backend_pid()'),
  ]);
  await until(() => proxy.refused > 5);
  expect(seen).toEqual(['gap:disconnected']);
  await expect(connection.query('SELECT 1')).rejects.toMatchObject({
    code: 'DATABASE_UNAVAILABLE',
  });
  proxy.resume();
  await first(2);
  await db.query(`NOTIFY a, 'back'`);
  expect(await first(3)).toEqual([...BOTH_GAPS, 'back']);
  expect(states).toEqual(['listening', 'reconnecting', 'listening']);
  expect(notifier.counters.reconnects).toBe(1);
  expect(statements).toEqual([]);
  expect(logs[0]).toContain('terminating connection');
});

test('on defaults, a socket that goes silent is noticed within 15 s', async () => {
  const { proxy, notifier } = await behindProxy();
  const { seen, first } = await record(notifier, 'a');
  proxy.silence({ newConnections: false });
  await until(() => seen.length > 0, { timeout: 15_000 });
  await first(2);
  await notifier.notify('a', 'back');
  expect(await first(3)).toEqual([...BOTH_GAPS, 'back']);
});

test('a reconnect that meets silence is given up and tried again', async () => {
  const { proxy, notifier, logs } = await behindProxy({ timing: QUICK });
  const { first } = await record(notifier, 'a');
  proxy.silence();
  proxy.cut();
  await until(() => logs.some((line) => line.includes('cannot reconnect yet (The listener')));
  proxy.resume();
  expect(await first(2)).toEqual(BOTH_GAPS);
});

test('a lost reply to LISTEN is mended by the next session', async () => {
  const { proxy, notifier } = await behindProxy();
  const dropped = proxy.dropReply(/LISTEN "a"/);
  const { first } = await record(notifier, 'a');
  await dropped;
  await notifier.notify('a', 'x');
  expect(await first(3)).toEqual([...BOTH_GAPS, 'x']);
});

test('a missed deadline fails the waiting queries and replaces the connection', async () => {
  const { proxy, connection } = await behindProxy();
  const before = await connection.query('SELECT pg_backend_pid()');
  proxy.silence({ newConnections: false });
  const queries = [
    connection.query('SELECT 1', [], { timeoutMs: 50 }),
    connection.query('SELECT 2'),
  ];
  for (const { reason } of await Promise.allSettled(queries)) {
    expect(reason.message).toContain('no reply within 50 ms');
  }
  expect(await until(() => connection.query('SELECT pg_backend_pid()'))).not.toBe(before);
});

test('a blocked event loop is not taken for a dead connection', async () => {
  // The proxy shares the event loop, so the statement has not even reached Postgres when it ends.
  const { notifier, connection } = await behindProxy({ timing: QUICK });
  const { first } = await record(notifier, 'a');
  const reply = connection.query('SELECT 1');
  process.nextTick(blockEventLoop, 2500);
  expect(await reply).toBe('1');
  await notifier.notify('a', 'x');
  expect(await first(1)).toEqual(['x']);
});

test('it pings only while nothing else is answered', async () => {
  const { proxy, connection } = await behindProxy({ timing: { pingAfterMs: 1500 } });
  let pinged = false;
  const ping = proxy.dropReply(/SELECT 1\b/).then(() => (pinged = true));
  for (let turn = 0; turn < 20; turn++) await connection.query('SELECT pg_sleep(0.1)');
  expect(pinged).toBe(false);
  await ping;
});

test('after random subscribing during reconnects, it listens to just the subscribed', async () => {
  const { proxy, notifier, listening } = await behindProxy();
  const subscriptions = new Map();
  const steps = fc.sample(fc.nat(59), { seed: 7, numRuns: 400 });
  for (const [index, step] of steps.entries()) {
    const name = `c${step % 12}`;
    if (subscriptions.has(name)) {
      subscriptions.get(name).unsubscribe();
      subscriptions.delete(name);
    } else subscriptions.set(name, notifier.listen(name).subscribe());
    if (step === 0) proxy.cut();
    if (step % 2 === 0) await sleep(step % 5);
    if (index % 100 < 99) continue;
    const wanted = [...subscriptions.keys()].sort().join();
    await until(async () => (await listening()).join() === wanted);
  }
  expect(notifier.counters.reconnects).toBeGreaterThan(0);
});

test('a first connection that cannot be made fails without the password', async () => {
  const proxy = await startProxy(db.directUrl);
  proxy.refuse();
  const directUrl = Object.assign(new URL(proxy.url), { password: 'hunter2' }).href;
  const { connection, notifier } = createNotifier({ ...db, directUrl });
  const waiting = notifier.subscribe('a', recorder().handler).catch((error) => error.code);
  const error = await connection.start().catch((error) => error);
  expect(error).toMatchObject({ code: 'DATABASE_UNAVAILABLE' });
  expect(error.stack).not.toContain('hunter2');
  expect([proxy.refused, await waiting]).toEqual([5, 'CLOSED']);
});

test('a process exits by itself after closing in any state, even on a silent socket', async () => {
  const proxy = await startProxy(db.directUrl);
  const child = startProcess(new URL('fixtures/closes-listeners.ts', import.meta.url), {
    env: { DATABASE_URL: db.directUrl, PROXY_URL: proxy.url },
  });
  await child.message('connected');
  proxy.silence();
  child.send('silenced');
  expect(await child.exited).toMatchObject({ code: 0 });
  expect(child.messages.at(-1)).toEqual({ timers: 0, starts: ['CLOSED'] });
});
