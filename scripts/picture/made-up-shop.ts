import { Injectable, type Type } from '@nestjs/common';
import {
  type Job,
  JobHandler,
  JobSubscription,
  PermanentError,
  ScheduleService,
} from 'nestjs-pg-queue';
import type { HttpApp } from '../../test/support/dashboard-app.js';
import { type TestDatabase, times, until } from '../../test/support/index.js';
import { handler } from '../../test/support/nest-app.js';

@Injectable()
class Invoices {
  @JobHandler('invoice')
  @JobSubscription('order.paid')
  write(): void {}
}

const untilAborted = (job: Job): Promise<unknown> =>
  new Promise((resolve) => job.signal.addEventListener('abort', resolve));

export const HANDLERS: Type[] = [
  Invoices,
  handler('charge', () => undefined),
  handler('ship', () => undefined),
  handler('resize', untilAborted, { globalConcurrency: 4 }),
  handler('email', (job: Job<{ to: string }>) => {
    throw new PermanentError(`The mailbox ${job.payload.to} is full`);
  }),
];

/** Ten minutes of waves, with one burst of failures. */
const HISTORY = `
  select pgqueue.record_history(json_agg(json_build_object(
    'queue', queue, 'second', extract(epoch from now())::bigint - 10 * ago,
    'completed', done, 'attempts', done, 'dead', (random() < 0.15)::integer,
    'retried', case when queue = 'email' and ago between 16 and 20 then 18 else 0 end + (2 * random())::integer,
    'waitMs', done * (12 + 5 * sin(ago / 7.0)), 'longestWaitMs', 45 + 18 * sin(ago / 7.0) + 8 * random(),
    'runMs', done * 40
  )))
  from (values ('charge', 120), ('email', 450), ('invoice', 130), ('resize', 700)) rates (queue, rate),
    generate_series(0, 60) ago,
    lateral (select (rate * (1 + 0.15 * sin(ago / 6.0 + rate) + 0.08 * random()))::integer) amount (done)`;

const BACKDATE = `
  update pgqueue.job set run_at = run_at - age
  from (values ('resize', interval '90 s'), ('export', interval '3 hours')) ages (name, age)
  where queue = name`;

/** Gives an app with `HANDLERS` a queue in each condition that the overview tells apart. */
export async function fillShop(db: TestDatabase, { app, queue, admin }: HttpApp): Promise<void> {
  await admin.pause('ship');
  await queue.enqueueMany(
    'ship',
    times(14, (orderId) => ({ payload: { orderId } })),
  );
  await queue.enqueueMany(
    'email',
    times(31, (n) => ({ payload: { to: `user${n}@example.com` } })),
  );
  await queue.enqueueMany(
    'charge',
    times(212, (orderId) => ({ payload: { orderId }, delay: '1d' })),
  );
  await queue.enqueueMany(
    'resize',
    times(2400, (photo) => ({ payload: { photo } })),
  );
  await queue.enqueue('export', { month: '2026-11' });
  await app.get(ScheduleService).upsert('monthly export', { queue: 'export', cron: '0 3 1 * *' });
  await until(async () => (await admin.stats('email')).dead === 31);
  await until(async () => (await admin.stats('resize')).running === 4);
  await db.query(BACKDATE);
  await db.query(HISTORY);
}
