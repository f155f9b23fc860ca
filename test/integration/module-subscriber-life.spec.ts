import { Injectable } from '@nestjs/common';
import { Notifier, OnNotify } from 'nestjs-pg-queue';
import { DataSource } from 'typeorm';
import { gate, until } from '../support/index.js';
import { jobsHarness } from './jobs-harness.js';

const { db, start } = await jobsHarness();

test('@OnNotify gets what was sent during onModuleInit, afterwards', async () => {
  const events = [];
  @Injectable()
  class Slow {
    constructor(private readonly notifier: Notifier) {}

    async onModuleInit() {
      const arrived = gate();
      await this.notifier.subscribe('marker', () => arrived.open());
      await db.query(`notify early, 'a'; notify early, 'b'; notify early, 'c'; notify marker`);
      await arrived;
      events.push('built');
    }
    @OnNotify('early', { bufferSize: 1 })
    receive({ payload }) {
      events.push(payload);
    }
  }
  await start({ providers: [Slow] });
  await until(() => events.length === 4);
  expect(events).toEqual(['built', 'a', 'b', 'c']);
});

test('close waits for a running @OnNotify method before it destroys the provider', async () => {
  const events = [];
  const entered = gate();
  @Injectable()
  class Busy {
    constructor(private readonly dataSource: DataSource) {}

    @OnNotify('busy')
    async receive({ payload }) {
      entered.open();
      await db.query('select pg_sleep(0.2)');
      await this.dataSource.query('select');
      events.push(payload);
    }
    async onModuleDestroy() {
      events.push('destroyed');
      await db.query(`notify busy, 'too late'`);
    }
  }
  const app = await start({ providers: [Busy] });
  await db.query(`notify busy, 'handled'`);
  await entered;
  await app.close();
  expect(events).toEqual(['handled', 'destroyed']);
});

test("close waits for a subscribe handler's query, but not past shutdownTimeout for one that hangs", async () => {
  const { app, dataSource, close } = await start({ shutdownTimeout: 3000 });
  const entered = gate();
  let rows;
  await app.get(Notifier).subscribe('own', () => gate());
  await app.get(Notifier).subscribe('own', async () => {
    entered.open();
    await db.query('select pg_sleep(0.2)');
    rows = await dataSource.query('select 1 as one');
  });
  await db.query('notify own');
  await entered;
  await close();
  expect(rows).toEqual([{ one: 1 }]);
});
