import { Injectable } from '@nestjs/common';
import { getDataSourceToken, TypeOrmModule } from '@nestjs/typeorm';
import {
  type ChannelEvent,
  getPgQueueToken,
  InjectPgQueue,
  JobHandler,
  JobSchedule,
  Notifier,
  OnNotify,
  PgQueueModule,
  QueueAdmin,
  QueueService,
  ScheduleService,
} from 'nestjs-pg-queue';
import { PgQueueHealthIndicator, PgQueueHealthModule } from 'nestjs-pg-queue/terminus';
import type { DataSource, EntityManager } from 'typeorm';
import { createDatabase, until } from '../support/index.js';
import { dataSourceFactory, handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start, serve, jobs, listener } = await jobsHarness();
const other = await createDatabase();
const BILLING = { module: 'billing' };

const billing = (options = {}) => [
  TypeOrmModule.forRootAsync({
    name: 'billing',
    useFactory: () => ({ name: 'billing', type: 'postgres', url: other.url }),
    dataSourceFactory,
  }),
  PgQueueModule.forRootAsync({
    name: 'billing',
    inject: [getDataSourceToken('billing')],
    useFactory: (dataSource: DataSource) => ({ dataSource, listener: other.directUrl, ...options }),
  }),
];
const ofBilling = (app, service) => app.get(getPgQueueToken(service, 'billing'));
const billingJobs = (queue: string) =>
  other.query('select payload from pgqueue.jobs where queue = $1', [queue]);

test('each module has its own jobs, handlers, subscribers and schedules', async () => {
  const heard = [];
  @Injectable()
  class Both {
    constructor(
      readonly main: QueueService,
      @InjectPgQueue(QueueService, 'billing') readonly billing: QueueService,
    ) {}
    @JobHandler('work')
    onMain() {
      return 'main';
    }
    @JobSchedule('0 0 1 1 *')
    @JobHandler('work', BILLING)
    onBilling() {
      return 'billing';
    }
    @OnNotify('news')
    hearMain(event: ChannelEvent) {
      heard.push(['main', event['payload']]);
    }
    @OnNotify('news', BILLING)
    hearBilling(event: ChannelEvent) {
      heard.push(['billing', event['payload']]);
    }
  }
  const { app } = await start({ imports: billing(), providers: [Both] });
  const both = app.get(Both);
  expect(app.get(QueueService)).toBe(both.main);

  for (const name of ['main', 'billing'] as const) {
    expect(await both[name].result((await both[name].enqueue('work', name)).id)).toBe(name);
  }
  expect(await jobs('work')).toMatchObject([{ payload: 'main' }]);
  expect(await billingJobs('work')).toEqual([{ payload: 'billing' }]);

  await ofBilling(app, Notifier).notify('news', 'b');
  await app.get(Notifier).notify('news', 'm');
  await until(() => heard.length === 2);
  expect(heard.sort()).toEqual([
    ['billing', 'b'],
    ['main', 'm'],
  ]);

  expect(await ofBilling(app, ScheduleService).list()).toMatchObject([{ name: 'work' }]);
  expect(await app.get(ScheduleService).list()).toEqual([]);
  await ofBilling(app, QueueAdmin).pause('work');
  expect((await ofBilling(app, QueueAdmin).stats('work')).paused).toBe(true);
  expect((await app.get(QueueAdmin).stats('work')).paused).toBe(false);
});

test('health is by module, and an app needs no module without a name', async () => {
  const imports = [...billing(), PgQueueHealthModule.forModule('billing')];
  const both = (await start({ imports: [...imports, PgQueueHealthModule] })).app;
  await ofBilling(both, QueueService).drain();
  expect((await ofBilling(both, PgQueueHealthIndicator).readiness('q')).q.status).toBe('down');
  expect((await both.get(PgQueueHealthIndicator).readiness('q')).q.status).toBe('up');

  const alone = await serve({ imports });
  expect((await ofBilling(alone, PgQueueHealthIndicator).readiness('q')).q.status).toBe('up');
});

test('an ambient transaction is joined only by the module on its DataSource', async () => {
  let ambient: EntityManager | undefined;
  const currentManager = () => ambient;
  const { app, queue, dataSource } = await start({
    currentManager,
    imports: billing({ currentManager }),
  });
  const second = ofBilling(app, QueueService);
  const rolledBack = dataSource.transaction(async (manager) => {
    ambient = manager;
    await queue.enqueue('ambient', 1);
    await second.enqueue('ambient', 2);
    await ofBilling(app, Notifier).notify('news');
    await expect(second.enqueue('ambient', 3, { manager })).rejects.toMatchObject(
      refusal('NOT_IN_TRANSACTION', /another DataSource/),
    );
    throw new Error('undo');
  });
  await expect(rolledBack).rejects.toThrow('undo');
  expect(await jobs('ambient')).toEqual([]);
  expect(await billingJobs('ambient')).toEqual([{ payload: 2 }]);
});

test('mistakes in names fail the boot, and leave no listener open', async () => {
  @Injectable()
  class Deaf {
    @OnNotify('news', { module: 'nowhere' })
    hear() {}
  }
  const misspelt = handler('q', () => 1, { module: 'biling' } as never);
  const named = (options = {}) => PgQueueModule.forRoot({ name: 'twin', listener, ...options });
  const late = PgQueueModule.forRootAsync({ useFactory: () => ({ name: 'late' }) });
  const mistakes = [
    [() => start({ imports: billing(), providers: [misspelt] }), /Handler.handle.*mean "billing"/],
    [() => start({ imports: billing(), providers: [Deaf] }), /@OnNotify on Deaf.hear.*"nowhere"/],
    [() => start({ name: 'only', providers: [handler('q', () => 1)] }), /without a name/],
    [() => start({ imports: [named({ schema: 'a' }), named({ schema: 'b' })] }), /"twin" is imp/],
    [() => start({ imports: [named()] }), /same DataSource and schema/],
    [() => serve({ imports: [late] }), /name beside useFactory/],
  ] as const;
  for (const [boot, message] of mistakes) {
    await expect(boot()).rejects.toMatchObject(refusal('INVALID_OPTION', message));
  }
  const listening = `select from pg_stat_activity
    where datname = current_database() and application_name like '%listener%'`;
  await until(async () => (await db.query(listening)).length === 0);
});
