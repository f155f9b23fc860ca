import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { Controller, Post } from '@nestjs/common';
import * as Sentry from '@sentry/node';
import { Job, JobHandler, QueueAdmin, QueueService } from 'nestjs-pg-queue';
import { PinoLogger } from 'nestjs-pino';
import { readSource, ROOT, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness } from './jobs-harness.js';
import { Mail, Mailer } from './recipes/payload-shape.js';
import { Primes } from './recipes/primes.js';
import { options } from './recipes/sentry.js';
import { Payments } from './recipes/webhook.js';
import { makeNestRequirable } from './requirable-nest.js';

await makeNestRequirable();
jest.unstable_mockModule('nestjs-cls', () => jest.requireActual('nestjs-cls'));
const { loggingModules } = await import('./recipes/logging.js');

const { db, start, serve, typeOrm, pgQueue, jobs, reaches } = await jobsHarness();
const FOLDER = 'test/integration/recipes';

test.each(readdirSync(join(ROOT, FOLDER)))('the manual shows %s as it is tested', (name) => {
  expect(readSource('docs/recipes.md')).toContain(readSource(`${FOLDER}/${name}`));
});

test("a job's log entries carry the id of the request that enqueued it", async () => {
  @Controller()
  class Orders {
    constructor(
      private readonly queue: QueueService,
      private readonly logger: PinoLogger,
    ) {}

    @Post()
    async order() {
      this.logger.info('ordered');
      return this.queue.enqueue('logged', null);
    }

    @JobHandler('logged')
    ship(_job: Job) {
      this.logger.info('shipped');
    }
  }
  const entries = [];
  const destination = { write: (line) => void entries.push(JSON.parse(line)) };
  const { url } = await serve({
    imports: [typeOrm(), ...loggingModules(destination)],
    controllers: [Orders],
  });
  const { id } = (await (await fetch(url, { method: 'POST' })).json()) as { id: string };
  await reaches(id, 'completed');
  const [ordered, shipped] = ['ordered', 'shipped'].map((text) =>
    entries.find(({ msg }) => msg === text),
  );
  expect(ordered.requestId).toEqual(expect.any(String));
  expect(shipped).toMatchObject({ requestId: ordered.requestId, jobId: id });
});

function startSentry() {
  const events = [];
  Sentry.init({
    dsn: 'http://key@127.0.0.1/1',
    defaultIntegrations: false,
    enableRuntimeChannelInjection: false,
    // It opens no connection.
    transport: () => ({
      send: async ([, items]) => (events.push(...items.map(([, event]) => event)), {}),
      flush: async () => true,
    }),
  });
  return events;
}

test('Sentry hears of each failed attempt, and of no payload', async () => {
  const events = startSentry();
  const failing = handler('reported', () => Promise.reject(new Error('Declined')), {
    maxAttempts: 2,
    backoff: () => 0,
  });
  const { queue } = await start({ ...options, providers: [failing] });
  await reaches((await queue.enqueue('reported', 'a secret', { group: 'acme' })).id, 'dead');
  await Sentry.close();
  const exception = { values: [{ value: 'Declined' }] };
  const tags = { queue: 'reported', tenant: 'acme' };
  expect(events.filter((event) => event.exception)).toMatchObject(
    ['warning', 'error'].map((level) => ({ level, tags, exception })),
  );
  expect(JSON.stringify(events)).not.toContain('a secret');
});

test("Sentry gives a run's user and breadcrumbs to its own error alone", async () => {
  const events = startSentry();
  const fail = async ({ payload }) => {
    await Promise.resolve();
    if (payload) {
      Sentry.setUser({ id: payload });
      Sentry.addBreadcrumb({ message: payload });
    }
    if (payload === 'hangs') await new Promise(() => {});
    throw new Error('Declined');
  };
  const failing = handler('isolated', fail, { maxAttempts: 1, timeout: 200, abortGrace: 0 });
  const { queue } = await start({ ...options, providers: [failing] });
  for (const user of ['throws', 'hangs', null]) {
    await reaches((await queue.enqueue('isolated', user)).id, 'dead');
  }
  Sentry.captureException(new Error('Of a request'));
  await Sentry.close();
  const seen = events
    .filter((event) => event.exception)
    .map(({ user, breadcrumbs = [] }) => [user?.id, ...breadcrumbs.map(({ message }) => message)]);
  expect(seen).toEqual([['throws', 'throws'], ['hangs', 'hangs'], [undefined], [undefined]]);
});

test('a cancellation stops a thread that is busy, and the pool goes on', async () => {
  const { app, queue, run } = await start({ providers: [Primes] });
  const { pool } = app.get<any>(Primes);
  const { id } = await queue.enqueue('primes', { below: 1e9 });
  const busy = await until(() => pool.threads.length > pool.idleThreads && pool.threads);
  await reaches(id, 'running');
  await app.get(QueueAdmin).cancel(id);
  await until(() => busy.some(({ threadId }) => threadId === -1));
  expect(await run('primes', { below: 100 })).toBe(25);
});

test('a webhook that comes again, at once or after its job has ended, is booked once', async () => {
  await db.query('create table payments (event_id text, amount integer)');
  const { url } = await serve({ imports: [typeOrm(), pgQueue()], controllers: [Payments] });
  const deliver = async () => {
    const body = JSON.stringify({ id: 'evt_1', amount: 500 });
    const headers = { 'content-type': 'application/json' };
    return (await fetch(`${url}/webhooks/payments`, { method: 'POST', headers, body })).status;
  };
  expect(await Promise.all([deliver(), deliver()])).toEqual([200, 200]);
  await reaches((await jobs('payment'))[0].id, 'completed');
  expect(await deliver()).toBe(200);
  expect(await jobs('payment')).toHaveLength(1);
  expect(await db.query('select * from payments')).toEqual([{ event_id: 'evt_1', amount: 500 }]);
});

test('a handler takes the payloads of the deploy before it, and its own', async () => {
  const before = await start();
  const { id } = await before.queue.enqueue('mail', { to: 'ann' });
  const { queue, run } = await start({ providers: [Mailer] });
  expect(await queue.result(id)).toBe('Sent to ann');
  expect(await run(Mail, { recipients: ['ann', 'bob'] })).toBe('Sent to ann and bob');
});
