import { Inject, Injectable, Scope } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { type ChannelEvent, defineChannel, Notifier, OnNotify } from 'nestjs-pg-queue';
import { z } from 'zod';
import { until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start } = await jobsHarness();
const Paid = defineChannel('paid', { schema: z.object({ id: z.number() }) });

@Injectable()
class Subscriber {
  readonly seen = [];

  @OnNotify('Flags')
  @OnNotify(Paid)
  receive(event: ChannelEvent<unknown>) {
    this.seen.push(event.type === 'message' ? event.payload : event.reason);
    if (this.seen.at(-1) === 'throw') throw new Error('a broken subscriber');
  }
}

test('@OnNotify listens once the app is up, and stays subscribed when it throws', async () => {
  const { app, logs } = await start({ providers: [Subscriber] });
  await db.query(`notify "Flags", 'throw'; notify "Flags", '{"a":1}'`);
  const { seen } = app.get(Subscriber);
  await until(() => seen.length === 2);
  expect(seen).toEqual(['throw', '{"a":1}']);
  expect(logs.join()).toContain('Flags');
});

test('notify reaches another app on commit, and not on rollback', async () => {
  const { seen } = (await start({ providers: [Subscriber] })).app.get(Subscriber);
  const { app, dataSource } = await start();
  const notifier = app.get(Notifier);
  const declined = dataSource.transaction(async (manager) => {
    await notifier.notify(Paid, { id: 1 }, { manager });
    throw new Error('declined');
  });
  await expect(declined).rejects.toThrow('declined');
  await expect(
    notifier.notify(Paid, { id: 2 }, { manager: dataSource.manager }),
  ).rejects.toMatchObject(refusal('NOT_IN_TRANSACTION'));
  await dataSource.transaction((manager) => notifier.notify(Paid, { id: 3 }, { manager }));
  await until(() => seen.length > 0);
  expect(seen).toEqual([{ id: 3 }]);
});

test('a request-scoped subscriber gets the event as REQUEST', async () => {
  const seen = [];
  @Injectable({ scope: Scope.REQUEST })
  class Scoped {
    constructor(@Inject(REQUEST) private readonly event: object) {}

    @OnNotify('scoped')
    receive() {
      seen.push(this.event);
    }
  }
  await start({ providers: [Scoped] });
  await db.query(`notify scoped, 'a'; notify scoped, 'b'`);
  await until(() => seen.length === 2);
  expect(seen).toMatchObject([{ payload: 'a' }, { payload: 'b' }]);
});

describe('listener: false', () => {
  test('runs jobs and gives results by fast polling', async () => {
    await start({ listener: false, providers: [handler('polled', () => 'ran')] });
    const producer = await start({ listener: false });
    expect(producer.app.get(Notifier).state).toBe('disabled');
    expect(await producer.run('polled')).toBe('ran');
  });

  test('fails the boot of an app with @OnNotify, naming the option', async () => {
    await expect(start({ listener: false, providers: [Subscriber] })).rejects.toMatchObject(
      refusal('NOTIFICATIONS_UNAVAILABLE', /listener/),
    );
  });
});

test('notify in a failed transaction gives an error of ours', async () => {
  const { app, dataSource } = await start();
  const sending = dataSource.transaction(async (manager) => {
    await manager.query('select 1 / 0').catch(() => {});
    await app.get(Notifier).notify('late', 'x', { manager });
  });
  await expect(sending).rejects.toMatchObject({ code: 'DATABASE_ERROR', cause: { code: '25P02' } });
});
