import { Test } from '@nestjs/testing';
import {
  type Job,
  type JobDetails,
  JobHandler,
  JobSubscription,
  OnJobDead,
  PermanentError,
  PgQueueModule,
  QueueAdmin,
  QueueService,
} from 'nestjs-pg-queue';
import { PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import { firstValueFrom } from 'rxjs';
import { gate, times } from '../support/index.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { typeOrm, listener } = await jobsHarness();

let handle: (job: Job<any>) => unknown;
let heard: [string, JobDetails][];
let listenersDie: boolean;

class Work {
  @JobHandler('work', { backoff: () => '1h', maxAttempts: 3 })
  @JobSubscription('order.*')
  work(job: Job) {
    return handle(job);
  }
  @OnJobDead('work')
  own(job: Job<JobDetails>) {
    heard.push(['own', job.payload]);
    if (listenersDie) die();
  }
  @OnJobDead('*')
  any(job: Job<JobDetails>) {
    heard.push(['any', job.payload]);
    if (listenersDie) die();
  }
}

function die(): never {
  throw new PermanentError('no good');
}

describe('jobs by their names', () => {
  let app, queue: QueueService, admin: QueueAdmin, tester: QueueTester;
  const named = { queue: 'work', key: 'k' };
  const replacing = { unique: { key: 'k', replace: true } };
  const results = async () => (await tester.runJobs('work')).map((run) => run.result);
  const states = async () => (await tester.enqueued('work')).map((job) => job.state);

  beforeAll(async () => {
    app = await Test.createTestingModule({
      imports: [
        typeOrm(),
        PgQueueModule.forRoot({ listener }),
        PgQueueTestingModule.forRoot({ database: true }),
      ],
      providers: [Work],
    }).compile();
    app.useLogger(false);
    await app.init();
    [queue, admin, tester] = [app.get(QueueService), app.get(QueueAdmin), app.get(QueueTester)];
  });
  beforeEach(async () => {
    [handle, heard, listenersDie] = [(job) => job.payload, [], false];
    await tester.reset();
  });
  afterAll(() => app.close());

  test('a key names its holder, and else the newest job that had it', async () => {
    expect([await admin.getJob(named), await admin.cancel(named)]).toEqual([null, false]);
    await expect(queue.result(named)).rejects.toMatchObject(refusal('JOB_NOT_FOUND', /"work"/));

    handle = (job) => job.completeWith(() => job.payload);
    await queue.enqueue('work', 'first', { unique: 'k' });
    await queue.enqueue('work', 'grouped', { unique: 'k', group: 'g' });
    await queue.enqueue('work', 'debounced', { debounce: { key: 'k', wait: 0 } });
    await results();
    expect(await queue.result(named)).toBe('first');
    expect(await queue.result({ ...named, group: 'g' })).toBe('grouped');

    const { id } = await queue.enqueue('work', 'second', { unique: 'k' });
    expect(await firstValueFrom(queue.watch(named))).toMatchObject({ id, state: 'ready' });
    handle = die;
    await results();
    expect(await admin.getJob(named)).toMatchObject({ id, key: 'k', state: 'dead' });
  });

  test('update changes a waiting job, and a dead one before its retry', async () => {
    await queue.enqueue('work', 'typo', { unique: 'k', group: 'g', delay: '1d' });
    const job = { ...named, group: 'g' };
    expect(await admin.update(job, { delay: 0, priority: 4 })).toBe(true);
    handle = async () => {
      await expect(admin.update(job, { payload: 1 })).rejects.toMatchObject(
        refusal('INVALID_STATE', /running/),
      );
      die();
    };
    await results();
    await expect(admin.update(job, { delay: 5 })).rejects.toMatchObject(
      refusal('INVALID_STATE', /Retry it first/),
    );
    await admin.update(job, { payload: null });
    await admin.retry(job);
    handle = ({ payload }) => [payload];
    expect(await results()).toEqual([[null]]);
    expect(await admin.getJob(job)).toMatchObject({
      priority: 4,
      errors: [{ message: 'no good' }],
    });
    await expect(admin.update(job, { payload: 2 })).rejects.toMatchObject(
      refusal('INVALID_STATE', /completed/),
    );
    expect(await admin.update(named, { payload: 2 })).toBe(false);
  });

  test('replace gives a job that waits for its retry the new payload, options and attempts', async () => {
    const keys = new Set();
    handle = (job) => {
      keys.add(job.idempotencyKey);
      if (job.payload === 'old') throw new Error('later');
      return [job.payload, job.attempt];
    };
    const { id } = await queue.enqueue('work', 'old', { ...replacing, tags: ['old'] });
    await results();
    const jobs = ['newer', 'newest'].map((payload) => ({ payload, ...replacing, tags: [payload] }));
    expect(await queue.enqueueMany('work', jobs)).toEqual(
      times(2, () => ({ id, duplicate: true })),
    );
    expect(await results()).toEqual([['newest', 1]]);
    expect(keys.size).toBe(2);
    expect((await admin.listJobs({ tag: 'old' })).jobs).toEqual([]);
    expect((await admin.listJobs({ tag: 'newest' })).jobs).toMatchObject([{ id }]);
  });

  test.each([
    ['completes', () => 'done', 'completed'],
    ['fails', () => Promise.reject(new Error('stale')), 'cancelled'],
  ])('a replacement follows a running job that %s', async (_, finish, state) => {
    const [started, replaced] = [gate(), gate()];
    handle = ({ payload }) =>
      payload === 'old' ? (started.open(), replaced.then(finish)) : payload;
    const old = await queue.enqueue('work', 'old', replacing);
    const running = results();
    await started;
    const { id, duplicate } = await queue.enqueue('work', 'newer', replacing);
    expect(await queue.enqueue('work', 'newest', replacing)).toEqual({ id, duplicate: true });
    const follower = await admin.getJob(named);
    replaced.open();
    expect(duplicate).toBe(false);
    expect(follower).toMatchObject({
      id,
      state: 'blocked',
      blockedBy: [{ reason: 'unique', id: old.id }],
    });
    expect((await running).at(-1)).toBe('newest');
    expect(await states()).toEqual([state, 'completed']);
  });

  test('a replacement does not inherit steps', async () => {
    handle = async (job) => {
      const stored = await job.step('read', () => job.payload);
      return stored === 'old' ? job.snooze('1d') : stored;
    };
    await queue.enqueue('work', 'old', replacing);
    await results();
    expect(await queue.enqueue('work', 'new', replacing)).toMatchObject({ duplicate: false });
    expect(await results()).toEqual(['new']);
    expect(await states()).toEqual(['cancelled', 'completed']);
  });

  test.each(['waits', 'runs'])(
    'a workflow that is replaced while it %s passes on its unread messages',
    async (state) => {
      const [started, finish] = [gate(), gate()];
      handle = async (job) => {
        const receive = async (step) => (await job.receive(step, { names: ['go'] })).payload;
        if (job.payload === 'new')
          return [await receive('a'), await receive('b'), await receive('c')];
        await receive('a');
        started.open();
        if (state === 'runs') await finish;
        return job.snooze('1d');
      };
      const send = (event) => queue.sendTo(named, 'go', event, { unique: event });
      await queue.enqueue('work', 'old', { ...replacing, keepFor: 0 });
      for (const event of ['read', 'first', 'second']) await send(event);
      const running = results();
      await (state === 'runs' ? started : running);
      await queue.enqueue('work', 'new', replacing);
      // The new job has had one of these, and not the other.
      const repeats = [await send('first'), await send('read')];
      finish.open();
      const all = [...(await running), ...(await results())];
      expect(repeats).toEqual([false, true]);
      expect(all.at(-1)).toEqual(['first', 'second', 'read']);
    },
  );

  test('a message alone does not keep a job from being replaced in place', async () => {
    handle = async (job) => [job.payload, (await job.receive('go')).payload];
    const { id } = await queue.enqueue('work', 'old', replacing);
    await queue.sendTo(named, 'go', 'early');
    expect(await queue.enqueue('work', 'new', replacing)).toEqual({ id, duplicate: true });
    expect(await results()).toEqual([['new', 'early']]);
  });

  test.each([replacing, { unique: 'k' }])(
    'after a replacement is cancelled, a job with %j still follows the running one',
    async (options) => {
      const [started, finish] = [gate(), gate()];
      handle = ({ payload }) => (payload === 'old' ? (started.open(), finish) : payload);
      const old = await queue.enqueue('work', 'old', replacing);
      const running = results();
      await started;
      await queue.enqueue('work', 'cancelled', replacing);
      await admin.cancel(named);
      await queue.enqueue('work', 'last', options);
      const last = await admin.getJob(named);
      finish.open('done');
      expect(await running).toEqual(['done', 'last']);
      expect(last).toMatchObject({ payload: 'last', blockedBy: [{ id: old.id }] });
    },
  );

  test('a replaced job that ends with completeWith keeps its key', async () => {
    handle = async (job) => {
      if (job.payload === 'old') await queue.enqueue('work', 'new', replacing);
      return job.completeWith(() => null);
    };
    const { id } = await queue.enqueue('work', 'old', replacing);
    await results();
    expect(await admin.getJob(id)).toMatchObject({ state: 'completed', key: 'k' });
  });

  describe('a workflow that holds a seat', () => {
    let log: string[], failures: number, meanwhile: (job: Job) => unknown;
    beforeEach(() => {
      [log, failures, meanwhile] = [[], 1, () => {}];
      handle = async (job) => {
        await job.step('seat', () => log.push(`take ${job.payload}`), {
          compensate: () => {
            if (failures-- > 0) throw new Error('later');
            log.push(`free ${job.payload}`);
          },
        });
        await meanwhile(job);
        await job.receive('go');
      };
    });

    test.each(['replaced', 'replaced while it runs', 'cancelled'])(
      'and is %s frees it before the next job with its key starts',
      async (how) => {
        const next = () => queue.enqueue('work', 'new', replacing);
        // Only once: the compensation's replay would race with the new job.
        if (how === 'replaced while it runs') meanwhile = () => ((meanwhile = () => {}), next());
        await queue.enqueue('work', 'old', replacing);
        await results();
        if (how === 'cancelled') await admin.cancel(named);
        if (how !== 'replaced while it runs') await next();
        await results();
        expect(await admin.getJob(named)).toMatchObject({
          payload: 'new',
          blockedBy: [{ reason: 'unique', state: 'scheduled' }],
        });
        await tester.advance('1h');
        await results();
        expect(log).toEqual(['take old', 'free old', 'take new']);
      },
    );

    test('frees it although its tag is cancelled and erased meanwhile', async () => {
      const tag = 'user:7';
      failures = 0;
      await queue.enqueue('work', 'old', { tags: [tag] });
      await results();
      expect(await admin.cancelMany({ tag })).toBe(1);
      expect(await admin.cancelMany({ tag })).toBe(0);
      expect(await admin.deleteMany({ tag })).toBe(1);
      await results();
      expect(log).toEqual(['take old', 'free old']);
    });
  });

  test.each([
    { unique: '7' },
    { unique: { key: '7', replace: true } },
    { debounce: { key: '7', wait: 0 } },
    { throttle: { key: '7', window: 60_000 } },
  ])('%j of an event belongs to its topic', async (options) => {
    handle = (job) => job.topic;
    const duplicates = [];
    for (const topic of ['order.paid', 'order.sent', 'order.paid']) {
      duplicates.push((await queue.publish(topic, null, options))[0].duplicate);
    }
    expect(duplicates).toEqual([false, false, true]);
    expect((await results()).sort()).toEqual(['order.paid', 'order.sent']);
  });

  test("an event's key names its job, and the job that hears of its death has no topic", async () => {
    handle = async (job) => (await job.receive('go')) && die();
    const [{ id }] = await queue.publish('order.paid', null, { unique: 'k' });
    await queue.enqueue('work', null, { unique: 'k\x1f*order.sent', delay: '1d' });
    expect(await queue.sendTo(named, 'go', null)).toBe(true);
    await results();
    expect(await admin.getJob(named)).toMatchObject({ id, key: 'k', state: 'dead' });
    expect((await tester.enqueued('dead:work')).map((job) => job.topic)).toEqual([undefined]);
  });

  test('for keeps the key taken from the end of the job, whatever its keepFor', async () => {
    const unique = { key: 'event', for: '3d' } as const;
    const { id } = await queue.enqueue('work', 1, { unique, keepFor: 0, delay: '2d' });
    await tester.advance('2d');
    await results();
    await tester.advance('2d');
    for (const again of [unique, 'event', { ...unique, replace: true }]) {
      expect(await queue.enqueue('work', 2, { unique: again })).toEqual({ id, duplicate: true });
    }
    await tester.advance('25h');
    const next = await queue.enqueue('work', 3, { unique });
    expect(next.duplicate).toBe(false);
    await admin.delete(next.id);
    expect(await queue.enqueue('work', 4, { unique })).toMatchObject({ duplicate: false });
  });

  test('a tag lists and changes jobs of every queue and state', async () => {
    const tags = ['user:7', 'all', 'all'];
    handle = ({ payload }) => payload || die();
    const ended = await queue.enqueueMany(
      'work',
      [0, 1].map((payload) => ({ payload, tags })),
    );
    await results();
    const waiting = await queue.enqueue('other', 2, { tags });
    const stranger = await queue.enqueue('other', 3, { tags: ['user:70'] });

    const listed = [];
    let cursor = null;
    do {
      const page = await admin.listJobs({ tag: 'user:7', limit: 2, cursor });
      listed.push(...page.jobs.map((job) => `${job.queue} ${job.state} ${job.tags}`));
      cursor = page.cursor;
    } while (cursor);
    expect(listed).toEqual(
      ['other ready', expect.anything(), expect.anything(), 'work completed', 'work dead'].map(
        (one) => (typeof one === 'string' ? `${one} user:7,all` : expect.stringMatching(/^dead:/)),
      ),
    );
    expect((await admin.listJobs({ tag: 'all', queue: 'other' })).jobs).toMatchObject([
      { id: waiting.id },
    ]);

    expect(await admin.cancelMany({ tag: 'user:7' })).toBe(3);
    expect(await admin.redrive({ tag: 'user:7' })).toBe(1);
    expect(await admin.getJob(ended[0].id)).toMatchObject({
      state: 'ready',
      tags: ['user:7', 'all'],
    });
    expect(await admin.deleteMany({ tag: 'user:7' })).toBe(5);
    expect(await tester.enqueued()).toMatchObject([{ id: stranger.id }]);
  });

  test('each method hears of a death once, with the job as getJob gives it', async () => {
    handle = die;
    const { id } = await queue.enqueue('work', { text: 'a\0b' }, { unique: 'k', group: 'g' });
    await tester.runJobs();
    const dead = await admin.getJob(id);
    expect(dead).toMatchObject({
      state: 'dead',
      endedAt: expect.any(Date),
      errors: [{ at: expect.any(Date) }],
    });
    expect(Object.fromEntries(heard)).toEqual({ own: dead, any: dead });
    expect(heard).toHaveLength(2);
  });

  test('the deaths of those methods make no endless chain', async () => {
    [handle, listenersDie] = [die, true];
    await queue.enqueue('work', 1);
    await tester.runJobs();
    const chain = heard.map(([method, job]) => `${method} ${job.queue}`).sort();
    expect(chain).toEqual(['any dead:work', 'any work', 'own work']);
  });

  test('bad input is refused by name, with nothing written', async () => {
    const refusals: [() => Promise<unknown>, RegExp][] = [
      [() => queue.enqueue('work', 1, { tags: times(21, String) }), /enqueue.tags.*at most 20/],
      [() => queue.enqueue('work', 1, { tags: ['a', 'x'.repeat(201)] }), /tags\[1\].*200 bytes/],
      [
        () => queue.enqueue('work', 1, { unique: { replace: true } as never }),
        /unique.key must be set/,
      ],
      [() => admin.getJob({ queue: 'work', key: undefined }), /job.key must be set/],
      [() => admin.update(named, {}), /a payload, delay, runAt or priority/],
      [() => admin.update(named, { delay: 1, runAt: new Date() }), /cannot combine/],
      [() => admin.deleteMany({ tag: undefined }), /deleteMany.tag/],
      [() => admin.redrive({ tag: undefined }), /redrive.tag/],
      [() => admin.listJobs({ tag: undefined }), /listJobs.tag/],
    ];
    for (const [call, message] of refusals) {
      await expect(call()).rejects.toMatchObject(refusal('INVALID_OPTION', message));
    }
    expect(await tester.enqueued()).toEqual([]);
  });
});
