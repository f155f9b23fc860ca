import { Inject, Injectable } from '@nestjs/common';
import { QueueAdmin, QueueService } from 'nestjs-pg-queue';
import { DatabaseHealth, QueueEngine } from '@pg-queue/queue';
import { cliFor } from './cli-harness.js';
import { jobsHarness, refusal } from './jobs-harness.js';
import { subscriber } from './topics-harness.js';

const { db, start, payloadsOf } = await jobsHarness();

/** A service whose queue has the same name as the topic, and a publisher beside it. */
async function service(name: string) {
  const { queue, app } = await start();
  const admin = app.get(QueueAdmin);
  return {
    queue,
    admin,
    health: new DatabaseHealth(app.get(QueueEngine).database),
    subscribing: (options?) => start({ providers: [subscriber(name, [name])], ...options }),
    notSubscribing: (options?) => start({ providers: [subscriber(name, [])], ...options }),
    isSubscribed: async () => (await queue.publish(name, 1)).length === 1,
    listed: async () => (await admin.listSubscriptions()).filter((one) => one.queue === name),
  };
}

test("it gets what the app's own boot hooks publish", async () => {
  @Injectable()
  class Seeder {
    constructor(@Inject(QueueService) private readonly queue: QueueService) {}
    onModuleInit = () => this.queue.publish('boot', 'seed');
  }
  await start({ providers: [Seeder, subscriber('boot', ['boot'])] });
  expect(await payloadsOf('boot')).toEqual(['seed']);
});

test('it collects jobs while its service is down, and health says so', async () => {
  const { queue, subscribing, listed, health } = await service('down');
  const findings = async () =>
    (await health.report()).findings.filter(({ message }) => message.includes('"down"'));
  const pod = await subscribing();
  expect(await listed()).toEqual([
    {
      queue: 'down',
      topic: 'down',
      createdAt: expect.any(Date),
      live: true,
      paused: false,
      backlog: 0,
    },
  ]);
  expect(await findings()).toEqual([]);

  await pod.close();
  expect(await findings()).toMatchObject([{ check: 'subscription', level: 'info' }]);
  await db.query(
    `update pgqueue.subscription set undeclared_at = undeclared_at - interval '1 year'`,
  );
  await db.query('select pgqueue.apply_declarations()');
  const [{ id }] = await queue.publish('down', 'kept');
  expect(await listed()).toMatchObject([{ live: false, backlog: 1 }]);
  expect(await findings()).toMatchObject([{ check: 'subscription', level: 'warning' }]);

  await subscribing();
  expect(await queue.result(id)).toEqual(['down', 'kept']);
});

test('a rollout that drops it ends it with the last old pod, however those restart', async () => {
  const { subscribing, notSubscribing, isSubscribed, listed } = await service('dropped');
  const old = await subscribing();
  await notSubscribing();
  expect(await isSubscribed()).toBe(true);
  await old.close();
  expect(await isSubscribed()).toBe(false);

  const restarted = await subscribing();
  expect(await isSubscribed()).toBe(true);
  await restarted.close();
  expect([await isSubscribed(), await listed()]).toEqual([false, []]);
});

test('a rollout that adds it keeps it while old pods restart', async () => {
  const { subscribing, notSubscribing, isSubscribed } = await service('added');
  await (await notSubscribing()).close();
  await subscribing();
  await notSubscribing();
  expect(await isSubscribed()).toBe(true);
});

test("it outlives the restart of a rollout's only new pod, but not its withdrawal", async () => {
  const { subscribing, notSubscribing, isSubscribed } = await service('canary');
  await notSubscribing();
  await (await subscribing()).close();
  await db.query('select pgqueue.prune_subscriptions()');
  expect(await isSubscribed()).toBe(true);

  await db.query(
    `update pgqueue.subscription set undeclared_at = undeclared_at - interval '11 minutes'`,
  );
  await db.query(`select pgqueue.prune('subscriptions', null, now())`);
  expect(await isSubscribed()).toBe(false);
});

test('a pod that runs no handlers makes it, and never ends it', async () => {
  const { subscribing, notSubscribing, isSubscribed, listed } = await service('api');
  const pod = await subscribing({ workers: false });
  expect(await listed()).toMatchObject([{ live: false }]);
  await pod.close();
  await notSubscribing({ workers: false });
  expect(await isSubscribed()).toBe(true);
  await notSubscribing();
  expect(await isSubscribed()).toBe(false);
});

test('an operator removes it once its service is gone, and its jobs stay', async () => {
  const { admin, subscribing, isSubscribed } = await service('gone');
  const cli = cliFor(db.directUrl);
  const pod = await subscribing();
  await expect(admin.removeSubscription('gone', 'gone')).rejects.toMatchObject(
    refusal('INVALID_STATE', /running process/),
  );
  await pod.close();
  expect(await isSubscribed()).toBe(true);

  expect((await cli.run('subscriptions')).stdout).toMatch(/gone +gone +1 +no live handler/);
  expect(await cli.json('unsubscribe', 'gone', 'gone')).toMatchObject({ removed: true });
  expect(await admin.removeSubscription('gone', 'gone')).toBe(false);
  expect([await isSubscribed(), await payloadsOf('gone')]).toEqual([false, [1]]);
});
