import { AsyncLocalStorage } from 'node:async_hooks';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  JobHandler,
  JobSubscription,
  PgQueueModule,
  QueueAdmin,
  QueueService,
} from 'nestjs-pg-queue';
import { PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { firstValueFrom } from 'rxjs';
import { until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { start, jobs, reaches } = await jobsHarness();
const tenant = new AsyncLocalStorage<string>();

function beforeEnqueue(job) {
  job.group ??= tenant.getStore();
  job.meta.tenant ??= tenant.getStore();
  job.tags.push(`${job.topic ? 'topic' : 'queue'}:${job.queue}:${job.payload}`);
}

describe('beforeEnqueue', () => {
  test('sets up each job of every way in, from the context of its own caller', async () => {
    @Injectable()
    class Subscriber {
      @JobHandler('stamped')
      @JobSubscription('happened')
      handle() {}
    }
    const parent = handler('parent', (job: any) =>
      job.children('all', [{ queue: 'stamped', payload: 6 }]),
    );
    const { app, queue, dataSource, run } = await start({
      beforeEnqueue,
      providers: [Subscriber, parent],
    });
    const calls = [
      () => queue.enqueue('stamped', 0),
      () => queue.enqueue('stamped', 1, { priority: 3, meta: { own: 'kept' } }),
      () => queue.enqueueMany('stamped', [{ payload: 2 }]),
      () => queue.enqueueFlow({ only: { queue: 'stamped', payload: 3 } }),
      () => dataSource.transaction((manager) => queue.enqueue('stamped', 4, { manager })),
      () => queue.publish('happened', 5),
      () => run('parent'),
    ];
    await Promise.all(calls.map((call, n) => tenant.run(`t${n}`, call)));

    const listed = (await app.get(QueueAdmin).listJobs({ queue: 'stamped' })).jobs;
    listed.sort((a: any, b: any) => a.payload - b.payload);
    expect(listed).toMatchObject(
      calls.map((_, n) => ({
        group: `t${n}`,
        meta: { tenant: `t${n}` },
        tags: expect.arrayContaining([n === 5 ? 'topic:happened:5' : `queue:stamped:${n}`]),
      })),
    );
    expect(listed[1]).toMatchObject({ priority: 3, meta: { own: 'kept' } });
  });

  test("gives a key its context's group, so a call finds that tenant's job and no other", async () => {
    const { app, queue } = await start({
      async beforeEnqueue(job) {
        if (tenant.getStore() === 'banned') throw new Error('Banned');
        job.group ??= tenant.getStore();
        job.tags.push(job.payload.user.id);
      },
      providers: [handler('keyed', (job: any) => job.receive('word'))],
    });
    const admin = app.get(QueueAdmin);
    const ref = { queue: 'keyed', key: 'k' };
    const ids = {};
    for (const name of ['a', 'b', 'c', undefined]) {
      const options = { unique: 'k', delay: '1h' };
      ids[name] = (
        await tenant.run(name, () => queue.enqueue('keyed', { user: { id: 'u' } }, options))
      ).id;
    }
    const idOf = async (name, job) => (await tenant.run(name, () => admin.getJob(job)))?.id;
    for (const name of ['a', 'b', undefined, 'stranger'])
      expect(await idOf(name, ref)).toBe(ids[name]);
    expect(await idOf('a', { ...ref, group: 'b' })).toBe(ids.b);
    expect(await idOf('a', { ...ref, group: null })).toBe(ids.undefined);
    await expect(idOf('banned', ref)).rejects.toThrow('Banned');

    const updates = tenant.run('a', () => queue.watch(ref));
    await tenant.run('a', async () => {
      expect(await admin.update(ref, { priority: 3 })).toBe(true);
      expect(await admin.retry(ref)).toBe(true);
      expect(await queue.sendTo(ref, 'word', 'for a')).toBe(true);
      expect(await queue.result(ref)).toEqual({ name: 'word', payload: 'for a' });
    });
    expect(await tenant.run('b', () => firstValueFrom(updates))).toMatchObject({
      state: 'completed',
    });
    expect(await tenant.run('b', () => admin.cancel(ref))).toBe(true);
    expect(await tenant.run('c', () => admin.delete(ref))).toBe(true);
    expect(await tenant.run('stranger', () => admin.cancel(ref))).toBe(false);
    expect(await tenant.run('stranger', () => queue.sendTo(ref, 'word', 'lost'))).toBe(false);
    const states = await Promise.all(
      Object.values(ids).map(async (id) => (await admin.getJob(id))?.state),
    );
    expect(states).toEqual(['completed', 'cancelled', undefined, 'scheduled']);
  });

  test('is awaited, and a throw or a bad value enqueues none of the call', async () => {
    const { queue } = await start({
      async beforeEnqueue(job) {
        await Promise.resolve();
        if (job.payload === 'throw') throw new Error('No tenant');
        if (job.payload === 'bad') job.group = 7 as never;
        job.meta.absent = undefined;
      },
    });
    const send = (payload) => queue.enqueueMany('checked', [{ payload: 'fine' }, { payload }]);
    await expect(send('throw')).rejects.toThrow('No tenant');
    await expect(send('bad')).rejects.toMatchObject(
      refusal('INVALID_OPTION', /beforeEnqueue: job\.group/),
    );
    expect(await jobs('checked')).toEqual([]);
    await queue.enqueue('checked', 'fine');
    expect(await jobs('checked')).toMatchObject([{ meta: {}, group: null }]);
  });
});

describe('onError', () => {
  test('hears of each throw, timeout and failed job of a batch, and of nothing else', async () => {
    const heard = [];
    const { queue, run } = await start({
      onError: (error: any, job) => heard.push([job.payload, job.attempt, error.code ?? error]),
      defaults: { backoff: () => 0, maxAttempts: 1 },
      providers: [
        handler('throws', () => Promise.reject('thrown'), { maxAttempts: 2 }),
        handler('hangs', () => new Promise(() => {}), { timeout: 10, abortGrace: 10 }),
        handler('works', () => 1),
        handler('batch', (all: any) => all[1].fail('marked'), { batch: { size: 2, wait: '1h' } }),
      ],
    });
    await run('works');
    await reaches((await queue.enqueue('throws', 'a')).id, 'dead');
    await reaches((await queue.enqueue('hangs', 'b')).id, 'dead');
    const [, second] = await queue.enqueueMany('batch', [{ payload: 'c' }, { payload: 'd' }]);
    await reaches(second.id, 'dead');
    expect(heard).toEqual([
      ['a', 1, 'thrown'],
      ['a', 2, 'thrown'],
      ['b', 1, 'JOB_TIMEOUT'],
      ['d', 1, 'marked'],
    ]);
  });

  test("that fails is logged, and the job keeps the handler's error", async () => {
    const { queue, logs } = await start({
      onError: () => Promise.reject(new Error('The reporter is down')),
      providers: [handler('reported', () => Promise.reject(new Error('Own')), { maxAttempts: 1 })],
    });
    const dead = await reaches((await queue.enqueue('reported', null)).id, 'dead');
    expect(dead.errors).toMatchObject([{ message: 'Own' }]);
    await until(() => logs.some((line) => /onError.*The reporter is down/s.test(line)));
  });
});

test('both hooks apply in a test without a database', async () => {
  const heard = [];
  const app = await Test.createTestingModule({
    imports: [
      PgQueueModule.forRoot({ beforeEnqueue, onError: (error) => heard.push(error) }),
      PgQueueTestingModule.forRoot(),
    ],
    providers: [handler('tested', (job: any) => Promise.reject(job.group))],
  }).compile();
  app.useLogger(false);
  await tenant.run('acme', () => app.get(QueueService).enqueue('tested', 1));
  await app.get(QueueTester).runJobs();
  await app.close();
  expect(heard).toEqual(['acme']);
});
