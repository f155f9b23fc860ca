import {
  PoolExecutor,
  QueueAdmin,
  QueueDatabase,
  QueueInsights,
  ScheduleService,
} from '@pg-queue/queue';
import { bundled, createDatabase, eventually, openPool, startProcess } from '../support/index.js';

test('the only process, once killed and past its lease, is gone in every reader', async () => {
  const db = await createDatabase();
  const pod = startProcess(bundled(new URL('fixtures/scheduled-pod.ts', import.meta.url)), {
    env: { DATABASE_URL: db.url, DIRECT_URL: db.directUrl },
  });
  await pod.message('ready');
  const pool = openPool(db.url, 2);
  const database = new QueueDatabase(new PoolExecutor(() => pool), 'pgqueue');
  const schedules = new ScheduleService(database);
  const seen = async () => ({
    processes: (await new QueueInsights(database).processes()).length,
    schedules: (await schedules.list()).length,
    served: (await new QueueAdmin(database).stats('pulse')).served,
    view: await db.query('select served from pgqueue.queue_stats'),
  });
  expect(await seen()).toEqual({
    processes: 1,
    schedules: 1,
    served: true,
    view: [{ served: true }],
  });

  await pod.kill();
  await db.query('update pgqueue.process set lease_ms = 1');
  await eventually(async () =>
    expect(await seen()).toEqual({
      processes: 0,
      schedules: 0,
      served: false,
      view: [{ served: false }],
    }),
  );
  await schedules.upsert('pulse', { queue: 'other', cron: '@daily' });
  expect(await schedules.list()).toMatchObject([{ queue: 'other', declared: false }]);
});

test('the running jobs of a killed process are told apart once its lease is over', async () => {
  const db = await createDatabase();
  const pod = startProcess(new URL('fixtures/stuck-pod.ts', import.meta.url), {
    env: { DATABASE_URL: db.url, DIRECT_URL: db.directUrl },
  });
  await pod.message('running');
  const pool = openPool(db.url, 2);
  const insights = new QueueInsights(new QueueDatabase(new PoolExecutor(() => pool), 'pgqueue'));
  expect(await insights.queues()).toMatchObject([{ running: 1, orphaned: 0 }]);

  await pod.kill();
  await db.query('update pgqueue.process set lease_ms = 1');
  await eventually(async () =>
    expect(await insights.queues()).toMatchObject([{ running: 1, orphaned: 1, served: false }]),
  );
});
