import { HealthIndicatorService } from '@nestjs/terminus';
import { PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import {
  PgQueueHealthIndicator,
  PgQueueHealthModule,
  type QueueHealthOptions,
} from 'nestjs-pg-queue/terminus';
import type { Pool } from 'pg';
import { QueueEngine } from '@pg-queue/queue';
import { createDatabase, eventually, startPooler, startProxy, until } from '../support/index.js';
import { type AppOptions, handler, startApp } from '../support/nest-app.js';

const db = await createDatabase();

async function start(url: string, options: AppOptions = {}) {
  const started = await startApp(
    { url, directUrl: url },
    { imports: [PgQueueHealthModule], ...options },
  );
  const health = started.app.get(PgQueueHealthIndicator);
  const live = async () => (await health.liveness('it')).it;
  const ready = async () => (await health.readiness('it')).it;
  const becomes = (status: string, message = /^/) =>
    until(async () => {
      const result = await ready();
      return result.status === status && message.test(result.message ?? '') && result;
    });
  return { ...started, health, live, ready, becomes };
}

test('a healthy process is live and ready, until it drains', async () => {
  const app = await start(db.directUrl);
  expect(await app.becomes('up')).toEqual({ status: 'up', listener: 'listening' });
  await app.queue.drain();
  expect(await app.ready()).toEqual({ status: 'down', message: 'The process is draining.' });
  expect(await app.live()).toEqual({ status: 'up' });
  await app.close();
});

test('liveness names a stuck loop', async () => {
  const app = await start(db.directUrl);
  const stuck = { name: 'Counting sheep', isStuck: true, start() {}, async stop() {} };
  app.app.get(QueueEngine).workLoops.push(stuck);
  expect(await app.live()).toEqual({ status: 'down', message: 'Counting sheep is stuck.' });
  await app.close();
});

test('a busy pool is degraded, and probes do not pile up on it', async () => {
  const app = await start(db.directUrl, { typeorm: { poolSize: 2 } });
  const pool = (app.dataSource.driver as unknown as { master: Pool }).master;
  const held = [await pool.connect(), await pool.connect()];
  await app.becomes('degraded', /poolSize/);
  await Promise.all(Array.from({ length: 50 }, app.ready));
  // The probe and the engine's own loops.
  expect(pool.waitingCount).toBeLessThan(5);
  const slow = await Promise.all([
    app.health.database('it'),
    app.health.queue('it', { queue: 'q' }),
  ]);
  expect(slow.map(({ it }) => it.status)).toEqual(['degraded', 'degraded']);
  for (const client of held) client.release();
  await app.becomes('up');
  await app.close();
});

test.each(['silence', 'refuse'] as const)('%s makes it unready but still live', async (fault) => {
  const proxy = await startProxy(db.directUrl);
  const app = await start(proxy.url);
  await app.becomes('up');
  proxy[fault]();
  if (fault === 'refuse') proxy.cut();
  const down = await app.becomes('down', /Postgres/);
  expect(JSON.stringify(down)).not.toMatch(/127\.0\.0\.1|postgres:/);
  expect(await app.live()).toEqual({ status: 'up' });
  const others = await Promise.all([
    app.health.database('it'),
    app.health.queue('it', { queue: 'q' }),
  ]);
  expect(others.map(({ it }) => it.status)).toEqual(['down', 'down']);
  proxy.cut();
  proxy.resume();
  await app.becomes('up');
  await app.close();
});

test('a lost listener alone is degraded', async () => {
  const proxy = await startProxy(db.directUrl);
  const app = await start(db.directUrl, { listener: proxy.url });
  proxy.refuse();
  proxy.cut();
  expect((await app.becomes('degraded', /reconnecting/)).listener).toBe('reconnecting');
  await app.close();
});

test('a pool that cannot connect is down although the listener works', async () => {
  const proxy = await startProxy(db.directUrl);
  const app = await start(proxy.url, { listener: db.directUrl });
  proxy.refuse();
  proxy.cut();
  expect((await app.becomes('down', /cannot be reached/)).listener).toBe('listening');
  await app.close();
});

test('behind a pooler it names the cause and the option, also without `degraded`', async () => {
  const pooler = await startPooler(db.directUrl);
  const app = await start(pooler.url);
  const { message } = await app.becomes('degraded', /transaction pooler.*`listener` option/);

  // What a Terminus 11 session offers.
  const service = new HealthIndicatorService();
  const check = (key: string) => {
    const session = service.check(key);
    return { up: session.up.bind(session), down: session.down.bind(session) };
  };
  const on11 = new PgQueueHealthIndicator(app.app.get(QueueEngine), { check } as never);
  await until(async () => (await on11.readiness('it')).it.message === message);
  expect((await on11.readiness('it')).it.status).toBe('up');
  await app.close();
});

test('polling by choice is no trouble', async () => {
  const app = await start(db.directUrl, { listener: false });
  expect(await app.becomes('up')).toEqual({ status: 'up', listener: 'disabled' });
  await app.close();
});

describe('queue', () => {
  const measure = (
    app: { health: PgQueueHealthIndicator },
    options: QueueHealthOptions,
    wanted: object,
  ) =>
    eventually(async () => {
      const { it } = await app.health.queue('it', options);
      expect(it).toMatchObject(wanted);
      return it;
    });

  test('is degraded while unserved or paused, and down once a job has waited too long', async () => {
    const app = await start(db.directUrl);
    const queue = 'unserved';
    await app.queue.enqueue(queue, { card: 'secret' });
    const unserved = await measure(app, { queue }, { status: 'degraded', served: false, ready: 1 });
    expect(unserved.message).toMatch(/unserved/);
    const late = await measure(app, { queue, maxLag: 1 }, { status: 'down', ready: 1 });
    expect(late.message).toMatch(/has waited.*unserved/);
    expect(JSON.stringify(late)).not.toContain('secret');
    await app.app.get(QueueAdmin).pause(queue);
    await measure(app, { queue, maxLag: 1 }, { status: 'degraded', paused: true });
    await app.close();
  });

  test('is down past maxDead', async () => {
    const fail = () => Promise.reject(new PermanentError('no'));
    const app = await start(db.directUrl, { providers: [handler('doomed', fail)] });
    await app.queue.enqueue('doomed', {});
    await measure(app, { queue: 'doomed', maxDead: 0 }, { status: 'down', dead: 1 });
    await measure(app, { queue: 'doomed', maxDead: 1 }, { status: 'up', dead: 1, served: true });
    await app.close();
  });
});

test('database follows the level of its report, from one shared measurement', async () => {
  const app = await start(db.directUrl, { schema: 'Needs-Quotes' });
  await until(async () => (await app.health.database('it')).it.maintainer);
  const [warned, failed] = await Promise.all([
    app.health.database('it', { transactionIdAge: { warning: 1 } }),
    app.health.database('it', { transactionIdAge: { critical: 1 } }),
  ]);
  expect(warned.it).toMatchObject({ status: 'degraded', level: 'warning' });
  expect(failed.it).toMatchObject({ status: 'down', message: expect.stringMatching(/unfrozen/) });
  expect(failed.it.tables).toBe(warned.it.tables);
  await app.close();
});

test('a wrong option is refused by name', async () => {
  const { health, close } = await start(db.directUrl);
  await expect(health.queue('it', { queue: 'q', maxLog: 1 } as never)).rejects.toThrow(/"maxLag"/);
  await expect(health.queue('it', {} as never)).rejects.toThrow(/queue must be set/);
  await expect(health.database('it', { horizonAge: { warning: 'soon' } })).rejects.toThrow(
    /horizonAge\.warning/,
  );
  await close();
});

test('a process that cannot renew its lease is not ready, until it can', async () => {
  const own = await createDatabase();
  const app = await start(own.directUrl, { lease: '2s', providers: [handler('leased', () => 1)] });
  const isServed = async () => (await app.health.queue('it', { queue: 'leased' })).it.served;
  await app.becomes('up');
  expect(await isServed()).toBe(true);
  await own.query('alter function pgqueue.renew_lease rename to out_of_reach');
  await app.becomes('down', /cannot renew its lease/);
  // Its row stays, as a killed process's does when no other is there to remove it.
  await until(async () => (await isServed()) === false);
  expect(await app.live()).toEqual({ status: 'up' });
  await own.query('alter function pgqueue.out_of_reach rename to renew_lease');
  await app.becomes('up');
  await app.close();
});
