import { once } from 'node:events';
import { jest } from '@jest/globals';
import { Controller, Get, Global, Injectable, Module } from '@nestjs/common';
import { NestApplicationContext } from '@nestjs/core';
import { JobHandler, Notifier, OnNotify, PgQueueModule, QueueService } from 'nestjs-pg-queue';
import { DataSource } from 'typeorm';
import { gate, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness } from './jobs-harness.js';

const { db, start, serve, typeOrm, pgQueue, listener, jobs, job } = await jobsHarness();

describe.each(['first', 'last'])('with PgQueueModule imported %s', (place) => {
  const importsWith = (feature) =>
    place === 'first' ? [pgQueue(), typeOrm(), feature] : [feature, typeOrm(), pgQueue()];

  test("workers start after the app's bootstrap hooks, and drain before its destroy hooks", async () => {
    const name = `hooks ${place}`;
    const events = [];
    const [started, release] = [gate(), gate()];
    const hooks = (label) => ({
      provide: label,
      inject: [QueueService],
      useFactory: (queue) => ({
        async onApplicationBootstrap() {
          await queue.enqueue(name, label);
          // Long enough for a worker that had started to take the job.
          await db.query('select pg_sleep(0.05)');
          events.push(`${label} ready`);
        },
        onModuleDestroy: () => void events.push('destroyed'),
      }),
    });

    @Injectable()
    class Mail {
      constructor(private readonly dataSource: DataSource) {}

      @JobHandler(name, { concurrency: 1 })
      async send() {
        events.push('job started');
        started.open();
        await release;
        await this.dataSource.query('select pg_sleep(0.05)');
        events.push('job ended');
      }
    }
    @Global()
    @Module({ providers: [hooks('global')] })
    class Shared {}
    @Module({ imports: [Shared], providers: [Mail, hooks('feature')] })
    class Feature {}

    const app = await serve({ imports: importsWith(Feature), providers: [hooks('root')] });
    await started;
    const closing = app.close();
    await db.query('select');
    release.open();
    await closing;
    expect(events).toEqual([
      ...['global ready', 'feature ready', 'root ready', 'job started', 'job ended'],
      ...['destroyed', 'destroyed', 'destroyed'],
    ]);
    expect((await jobs(name)).map((row) => row.state)).toEqual(['completed', 'ready', 'ready']);
  });

  test("enqueue works from a provider's factory until HTTP has closed", async () => {
    const name = `enqueue ${place}`;
    const [entered, shuttingDown] = [gate(), gate()];

    @Controller()
    class Orders {
      constructor(private readonly queue: QueueService) {}

      @Get()
      async order() {
        entered.open();
        await shuttingDown;
        await db.query('select pg_sleep(0.05)');
        return this.queue.enqueue(name, 'request');
      }
      onModuleDestroy() {
        return this.queue.enqueue(name, 'destroy');
      }
      beforeApplicationShutdown() {
        shuttingDown.open();
      }
    }
    const early = {
      provide: 'early',
      inject: [QueueService],
      useFactory: (queue) => queue.enqueue(name, 'factory'),
    };
    @Module({ controllers: [Orders], providers: [early] })
    class Feature {}

    const app = await serve({ imports: importsWith(Feature) });
    const response = fetch(app.url, { headers: { connection: 'close' } });
    await entered;
    await app.close();
    expect((await response).status).toBe(200);
    expect((await jobs(name)).map((row) => row.payload)).toEqual(['factory', 'destroy', 'request']);
  });
});

describe("if Nest sorts its modules' hooks", () => {
  const globalsFirst = (modules) => modules.toSorted((a, b) => b.isGlobal - a.isGlobal);
  const ALL = [
    'onModuleInit',
    'onApplicationBootstrap',
    'onModuleDestroy',
    'onApplicationShutdown',
  ];

  test.each([
    ['as it does today', (modules) => modules, []],
    ['the other way round', (modules) => modules.toReversed(), ALL],
    ['with global ones first', (modules) => globalsFirst(modules), ALL],
    ['as they are imported', (_, container) => [...container.getModules().values()], ALL],
  ])('%s, work goes on and the log says what is lost', async (name, reorder, lost) => {
    const { getModulesToTriggerHooksOn: sorted } = NestApplicationContext.prototype;
    jest
      .spyOn(NestApplicationContext.prototype, 'getModulesToTriggerHooksOn')
      .mockImplementation(function () {
        return reorder(sorted.call(this), this.container);
      });
    const heard = gate();
    class Subscriber {
      @OnNotify('reordered')
      hear({ payload }) {
        heard.open(payload);
      }
    }
    const app = await start({ providers: [Subscriber, handler(`sorted ${name}`, () => 'ran')] });
    await app.app.get(Notifier).notify('reordered', 'heard');
    expect([await heard, await app.run(`sorted ${name}`)]).toEqual(['heard', 'ran']);
    await app.close();
    const named = app.logs.flatMap((line) => /Nest calls (\w+) in an order/.exec(line)?.[1] ?? []);
    expect(named).toEqual(lost);
  });
});

test('drain waits for running jobs, takes no more, and may be called twice', async () => {
  const [started, release] = [gate(), gate()];
  const hold = () => (started.open(), release);
  const { queue } = await start({ providers: [handler('drain', hold)] });
  await queue.enqueue('drain', 'running');
  await started;
  const draining = Promise.all([queue.drain(), queue.drain()]);
  await queue.enqueue('drain', 'waiting');
  release.open();
  await draining;
  expect(await jobs('drain')).toMatchObject([
    { state: 'completed' },
    { state: 'ready', attempt: 0 },
  ]);
});

test('past shutdownTimeout the signal aborts, and the job is ready again with its attempt counted', async () => {
  const started = gate<AbortSignal>();
  const hold = ({ signal }) => (started.open(signal), once(signal, 'abort'));
  const app = await start({ shutdownTimeout: 50, providers: [handler('late', hold)] });
  const { id } = await app.queue.enqueue('late', null);
  const signal = await started;
  await app.close();
  expect(signal.reason.code).toBe('SHUTTING_DOWN');
  expect(await job(id)).toMatchObject({
    state: 'ready',
    attempt: 1,
    errors: [{ code: 'SHUTTING_DOWN' }],
  });
});

test('a request that waits for a result cannot hold the shutdown past shutdownTimeout', async () => {
  const waiting = gate();
  @Controller()
  class Reports {
    constructor(private readonly queue: QueueService) {}

    @Get()
    async report() {
      const { id } = await this.queue.enqueue('unserved', null);
      waiting.open();
      return this.queue.result(id).catch((error) => error.code);
    }
  }
  const imports = [typeOrm(), PgQueueModule.forRoot({ listener, shutdownTimeout: 100 })];
  const app = await serve({ imports, controllers: [Reports] });
  const response = fetch(app.url, { headers: { connection: 'close' } });
  await waiting;
  await app.close();
  expect(await (await response).text()).toBe('CLOSED');
});

test('after the close, no lease is left and an enqueue says why it fails', async () => {
  const app = await start({ providers: [handler('closed', () => 1)] });
  await app.run('closed');
  await app.close();
  await expect(app.queue.enqueue('closed', 1)).rejects.toMatchObject({ code: 'CLOSED' });
  await until(async () => (await db.query('table pgqueue.process')).length === 0);
});
