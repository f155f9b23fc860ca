import { Test } from '@nestjs/testing';
import { PgQueueModule, QueueAdmin, QueueService } from 'nestjs-pg-queue';
import { createTestJob, PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { subscriber } from './topics-harness.js';

test('a test that only compiles has topics', async () => {
  const app = await Test.createTestingModule({
    imports: [PgQueueModule.forRoot(), PgQueueTestingModule.forRoot()],
    providers: [subscriber('bill', ['order.paid']), subscriber('audit', ['order.*'])],
  }).compile();
  const [queue, tester, admin] = [QueueService, QueueTester, QueueAdmin].map((one) => app.get(one));
  try {
    await queue.publish('order.paid', 1, { unique: 'k', meta: { by: 'me' } });
    expect(await queue.publish('order.paid', 2, { unique: 'k' })).toMatchObject([
      { queue: 'audit', duplicate: true },
      { queue: 'bill', duplicate: true },
    ]);
    expect(await queue.publish('order.line.added', 3)).toEqual([]);
    const [enqueued] = await tester.enqueued('bill');
    expect([enqueued.topic, enqueued.meta]).toEqual(['order.paid', { by: 'me' }]);
    expect(await tester.runJobs()).toMatchObject(
      [1, 1].map((n) => ({ result: ['order.paid', n] })),
    );

    expect(await queue.publishMany('order.sent', [{ payload: 4 }, { payload: 5 }])).toMatchObject([
      [{ queue: 'audit' }],
      [{ queue: 'audit' }],
    ]);
    expect(await admin.listSubscriptions()).toMatchObject([
      { topic: 'order.*', queue: 'audit', backlog: 2, live: false },
      { topic: 'order.paid', queue: 'bill', backlog: 0, live: false },
    ]);
    expect(await admin.removeSubscription('audit', 'order.*')).toBe(true);
    expect(await queue.publish('order.paid', 6)).toHaveLength(1);
    await tester.reset();
    expect(await queue.publish('order.paid', 7)).toHaveLength(2);
  } finally {
    await app.close();
  }
});

test('a test job can have a topic', () => {
  expect(createTestJob(1, { topic: 'order.paid' }).topic).toBe('order.paid');
});
