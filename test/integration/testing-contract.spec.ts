import { once } from 'node:events';
import { jest } from '@jest/globals';
import { Test } from '@nestjs/testing';
import {
  type Job,
  JobHandler,
  JobSchedule,
  PermanentError,
  PgQueueModule,
  QueueAdmin,
  QueueEvents,
  QueueService,
  ScheduleService,
} from 'nestjs-pg-queue';
import { createTestJob, PgQueueTestingModule, QueueTester } from 'nestjs-pg-queue/testing';
import fc from 'fast-check';
import { lastValueFrom, toArray } from 'rxjs';
import { refusal } from './jobs-harness.js';

let handle: (job: Job<any>) => unknown;

class Work {
  @JobHandler('work', { backoff: () => '1h', maxAttempts: 3 })
  work(job: Job) {
    return handle(job);
  }
  @JobHandler('hasty', { timeout: 20, maxAttempts: 1 })
  hasty(job: Job) {
    return new Promise((resolve) => job.signal.addEventListener('abort', resolve));
  }
  @JobHandler('rated', { rateLimit: { max: 2, per: '1h' } })
  rated() {}
  @JobHandler('narrow', { groupConcurrency: 1, globalConcurrency: 2 })
  narrow(job: Job) {
    return handle(job);
  }
  @JobSchedule('0 0 1 1 *', { payload: 'new year', priority: 2 })
  @JobHandler('yearly')
  yearly(job: Job) {
    return job.payload;
  }
}

const fail = (error: Error) => () => Promise.reject(error);

async function permanentAfterFailedCompletion(job: Job) {
  await job.completeWith(fail(new Error('conflict'))).catch(fail(new PermanentError('give up')));
}
const unstorableStep = (job: Job) => job.step('big', () => NaN);

describe('on PGlite', () => {
  let app, queue: QueueService, tester: QueueTester;
  const outcomes = async () => (await tester.runJobs('work')).map((run) => run.outcome);
  const results = async () => (await tester.runJobs('work')).map((run) => run.result);
  const states = async () => (await tester.enqueued('work')).map((job) => job.state);

  beforeAll(async () => {
    app = await Test.createTestingModule({
      imports: [PgQueueModule.forRoot(), PgQueueTestingModule.forRoot()],
      providers: [Work],
    }).compile();
    app.useLogger(false);
    await app.init();
    [queue, tester] = [app.get(QueueService), app.get(QueueTester)];
  });
  beforeEach(() => {
    handle = (job) => job.payload;
    return tester.reset();
  });
  afterAll(() => app.close());

  test.each<[string, typeof handle, object]>([
    [
      'a PermanentError after a failed completeWith',
      permanentAfterFailedCompletion,
      { outcome: 'dead', error: { message: 'give up' } },
    ],
    [
      "a step's unstorable result",
      unstorableStep,
      { outcome: 'dead', error: { code: 'PERMANENT_FAILURE' } },
    ],
    [
      'a failed completeWith that is caught',
      (job) => job.completeWith(fail(new Error('conflict'))).catch(() => 'fine'),
      { outcome: 'retried', error: { message: 'conflict' } },
    ],
    [
      'an error after completeWith',
      (job) => job.completeWith(() => 7).then(fail(new Error('late'))),
      { outcome: 'completed', result: 7 },
    ],
    ['an unstorable result', () => 1n, { outcome: 'completed', result: undefined }],
    [
      'a sleep inside a transaction',
      (job) => job.completeWith(() => job.sleep('rest', '1s')),
      { outcome: 'retried', error: { code: 'INVALID_STATE' } },
    ],
  ])('the outcome of %s', async (_, handler, expected) => {
    handle = handler;
    await queue.enqueue('work', null);
    expect(await tester.runJobs()).toMatchObject([expected]);
  });

  test('a handler times out', async () => {
    await queue.enqueue('hasty', null);
    expect(await tester.runJobs()).toMatchObject([{ error: { code: 'JOB_TIMEOUT' } }]);
  });

  test('events and watchers follow a job', async () => {
    handle = (job) => (job.progress(50), 'done');
    const events = [];
    const subscription = app.get(QueueEvents).jobs$.subscribe(({ type }) => events.push(type));
    const { id } = await queue.enqueue('work', null);
    const updates = lastValueFrom(queue.watch(id).pipe(toArray()));
    await tester.runJobs();
    subscription.unsubscribe();
    expect(events).toEqual(['started', 'completed']);
    const last = { id, state: 'completed', attempt: 1, progress: 50, result: 'done' };
    expect((await updates).at(-1)).toEqual(last);
  });

  test('a unique key is held in its group until its job ends', async () => {
    const first = await queue.enqueue('work', 1, { unique: 'k' });
    expect(await queue.enqueue('work', 2, { unique: 'k' })).toEqual({ ...first, duplicate: true });
    await queue.enqueue('work', 3, { unique: 'k', group: 'other' });
    expect((await results()).sort()).toEqual([1, 3]);
    await queue.enqueue('work', 4, { unique: 'k' });
    expect(await results()).toEqual([4]);
  });

  test('a debounce keeps the last payload, and a throttle the first', async () => {
    const throttle = { key: 't', window: '1h' } as const;
    for (const n of [1, 2]) await queue.enqueue('work', n, { debounce: { key: 'd', wait: '1m' } });
    for (const n of [3, 4]) await queue.enqueue('work', n, { throttle });
    expect(await results()).toEqual([3]);
    await tester.advance('1m');
    await queue.enqueue('work', 5, { throttle });
    expect(await results()).toEqual([2]);
    await tester.advance('1h');
    await queue.enqueue('work', 6, { throttle });
    expect(await results()).toEqual([6]);
  });

  test('an ordering key holds its line through a retry', async () => {
    handle = (job) => (job.payload === 1 && job.attempt === 1 ? fail(new Error())() : job.payload);
    for (const n of [1, 2]) await queue.enqueue('work', n, { orderingKey: 'k', priority: -n });
    expect(await outcomes()).toEqual(['retried']);
    expect(await states()).toEqual(['scheduled', 'blocked']);
    await tester.advance('1h');
    expect(await results()).toEqual([1, 2]);
  });

  test('advance ends delays, and a date keeps its distance from the present', async () => {
    await queue.enqueue('work', 1, { delay: '2h' });
    await tester.advance('1h');
    await queue.enqueue('work', 2, { runAt: new Date(Date.now() + 1800_000) });
    const minutesLeft = (await tester.enqueued('work')).map(
      ({ runAt }) => Math.round((runAt.getTime() - Date.now()) / 600_000) * 10,
    );
    expect(minutesLeft).toEqual([60, 30]);
    await tester.advance('30m');
    expect(await results()).toEqual([2]);
    await tester.advance('30m');
    expect(await results()).toEqual([1]);
  });

  test('a sleep lasts until time is advanced, and the job stays the same', async () => {
    const seen = new Set();
    let steps = 0;
    handle = async (job) => {
      seen.add(`${job.idempotencyKey} ${job.attempt}`);
      await job.step('before', () => ++steps);
      await job.sleep('trial', '3d');
    };
    await queue.enqueue('work', null);
    expect(await outcomes()).toEqual(['waiting']);
    await tester.advance('2d');
    expect(await tester.runJobs('work', { scheduled: true })).toMatchObject([
      { outcome: 'waiting' },
    ]);
    await tester.advance('1d');
    expect(await outcomes()).toEqual(['completed']);
    expect([steps, seen.size]).toEqual([1, 1]);
  });

  test('advance gives each tick on the way one job', async () => {
    await tester.advance('366d');
    await tester.advance('366d');
    await tester.advance('366d', { schedules: false });
    const jobs = await tester.enqueued('yearly');
    const year = new Date(jobs[0].meta.tick).getUTCFullYear();
    expect(jobs.slice(0, 2)).toMatchObject(
      [year, year + 1].map((one) => ({
        priority: 2,
        meta: { schedule: 'yearly', tick: `${one}-01-01T00:00:00.000Z` },
      })),
    );
    // Within two days of a new year, the span holds a third.
    expect(jobs.length).toBeLessThanOrEqual(3);
    expect((await tester.runJobs()).map((run) => run.result)).toEqual(jobs.map(() => 'new year'));
    await expect(tester.advance(-1)).rejects.toMatchObject(refusal('INVALID_OPTION'));
  });

  test('schedules that are made at run time follow advance', async () => {
    await app.get(ScheduleService).upsert('often', { queue: 'work', cron: '* * * * * *' });
    await tester.advance('3s');
    await expect(tester.advance('1d')).rejects.toThrow(/"often" more than 10000 jobs/);
    expect(await states()).toEqual(['ready', 'ready', 'ready']);
  });

  test('a short snooze does not end while other jobs keep runJobs busy', async () => {
    const slow = () => new Promise((resolve) => setTimeout(resolve, 800));
    let calls = 0;
    handle = (job) => (job.payload ? slow() : calls++ ? null : job.snooze(500));
    await queue.enqueueMany('work', [{ payload: false }, { payload: true }]);
    expect((await outcomes()).sort()).toEqual(['completed', 'snoozed']);
    await tester.advance(500);
    expect(await outcomes()).toEqual(['completed']);
  });

  test('a rate limit holds jobs back until time is advanced, and they are counted', async () => {
    await queue.enqueueMany('rated', Array(7).fill({ payload: null }));
    expect(await tester.runJobs()).toHaveLength(2);
    expect(await app.get(QueueAdmin).stats('rated')).toMatchObject({ ready: 5 });
    await tester.advance('61m');
    expect(await tester.runJobs()).toHaveLength(2);
    expect(await tester.advance('90m', { run: true })).toHaveLength(2);
  });

  test('concurrency limits hold, and a timed pause ends', async () => {
    const [running, seen] = [[], []];
    handle = async (job) => {
      running.push(job.group);
      seen.push([...running].sort().join(''));
      await job.step('pause', () => null);
      running.splice(running.indexOf(job.group), 1);
    };
    await queue.enqueueMany(
      'narrow',
      [...'aaabbc'].map((group) => ({ payload: null, group })),
    );
    await app.get(QueueAdmin).pause('narrow', { for: '20d' });
    expect(await tester.advance('19d', { run: true })).toEqual([]);
    expect(await tester.advance('2d', { run: true })).toHaveLength(6);
    expect(Math.max(...seen.map(({ length }) => length))).toBe(2);
    expect(seen.filter((groups) => groups[0] === groups[1])).toEqual([]);
  });

  test('with run, each tick finds the job of the one before it done', async () => {
    const hourly = { queue: 'work', cron: '0 * * * *', overlap: 'skip' };
    await app.get(ScheduleService).upsert('hourly', hourly);
    expect(await tester.advance('3h', { run: true })).toHaveLength(3);
    expect(await tester.advance('3h', { run: true, schedules: false })).toEqual([]);
  });

  test('with run, just those waits end that fit into the time, in the order of their ends', () => {
    const wait = fc.record({
      hours: fc.integer({ min: 1, max: 30 }),
      by: fc.constantFrom('sleep', 'receive', 'snooze'),
    });
    const chains = fc.array(fc.array(wait, { minLength: 1, maxLength: 3 }), {
      minLength: 1,
      maxLength: 2,
    });
    const property = fc.asyncProperty(chains, fc.nat(60), async (all, span) => {
      const [reached, snoozed] = [[], new Set()];
      handle = async (job) => {
        let at = 0;
        for (const [index, { hours, by }] of job.payload.entries()) {
          const [name, time] = [`${job.id} ${index}`, `${hours}h` as const];
          if (by === 'sleep') await job.sleep(name, time);
          else if (by === 'receive') await job.receive(name, { timeout: time, names: ['none'] });
          else if (!snoozed.has(name)) return (snoozed.add(name), job.snooze(time));
          at += hours;
          await job.step(`after ${name}`, () => reached.push(at));
        }
      };
      await tester.reset();
      for (const chain of all) await queue.enqueue('work', chain);
      await tester.advance(`${span}h`, { run: true, schedules: false });
      const ends = all.flatMap((chain) =>
        chain.map((_, last) => chain.slice(0, last + 1).reduce((sum, { hours }) => sum + hours, 0)),
      );
      expect(reached).toEqual(ends.filter((end) => end <= span).sort((a, b) => a - b));
    });
    const exact = [
      [
        [
          { hours: 1, by: 'sleep' },
          { hours: 2, by: 'receive' },
        ],
      ],
      3,
    ] as never;
    return fc.assert(property, { seed: 22, numRuns: 8, examples: [exact] });
  });

  describe('a workflow', () => {
    const start = async (options?) => (await queue.enqueue('work', null, options)).id;
    const last = async () => (await tester.runJobs('work')).at(-1);

    test('gets messages in order, once each, whether they come early, mid-run or late', async () => {
      handle = async (job) => {
        const got = [await job.receive('first', { names: ['a', 'b'] })];
        await job.step('send', () => queue.sendTo(job.id, 'a', 2));
        got.push(await job.receive('a'), await job.receive('c'));
        return got.map(({ name, payload }) => name + payload);
      };
      const id = await start({ unique: 'k' });
      const send = () => queue.sendTo({ queue: 'work', key: 'k' }, 'b', 1, { unique: 'once' });
      expect([await send(), await send(), await queue.sendTo('404', 'b', 1)]).toEqual([
        true,
        false,
        false,
      ]);
      expect([await outcomes(), await states()]).toEqual([['waiting'], ['blocked']]);
      await queue.sendTo(id, 'c', 3);
      expect(await results()).toEqual([['b1', 'a2', 'c3']]);
      expect(await queue.sendTo(id, 'c', 4)).toBe(false);
    });

    test('gets null at the timeout, and on every replay', async () => {
      handle = async (job) => {
        const paid = await job.receive('paid', { timeout: '3d' });
        await job.sleep('nap', '1d');
        return paid;
      };
      const id = await start();
      await outcomes();
      await tester.advance('2d');
      expect([await outcomes(), await states()]).toEqual([[], ['blocked']]);
      await tester.advance('1d');
      expect([await outcomes(), await states()]).toEqual([['waiting'], ['scheduled']]);
      await queue.sendTo(id, 'paid', 'late');
      await tester.advance('1d');
      expect(await results()).toEqual([null]);
    });

    test('goes on in each branch as far as it can, and a race has the same winner in every run', async () => {
      const ran = [];
      handle = async (job) => {
        const winner = await Promise.race([
          job.sleep('slow', '2d').then(() => 'slow'),
          job.receive('fast').then(() => 'fast'),
        ]);
        const branch = async (name) => (
          await job.receive(name),
          job.step(`after ${name}`, () => ran.push(name))
        );
        await Promise.all([branch('x'), branch('y'), job.sleep('z', '3d')]);
        return winner;
      };
      const id = await start();
      for (const name of ['fast', 'y', 'x']) {
        await outcomes();
        await queue.sendTo(id, name, null);
      }
      await outcomes();
      expect(ran).toEqual(['y', 'x']);
      await tester.advance('3d');
      expect(await results()).toEqual(['fast']);
    });

    test('shows what it waits for, and is compensated when it is cancelled, as are its children', async () => {
      const undone = [];
      handle = async (job) => {
        await job.step('hold', () => 1, { compensate: () => undone.push(job.isCompensating) });
        await Promise.all([
          job.receive('go', { timeout: '1d' }),
          job.children('later', [{ queue: 'work', payload: 1, delay: '2d' }]),
        ]);
      };
      const [id, admin] = [await start(), app.get(QueueAdmin)];
      await outcomes();
      await queue.sendTo(id, 'other', 1);
      const shown = await admin.getJob(id);
      expect(shown).toMatchObject({
        state: 'blocked',
        unreadMessages: [{ name: 'other', payload: 1 }],
        children: { total: 1, cancelled: 0 },
        compensation: null,
      });
      expect(shown.waitingFor.map(({ kind }) => kind).sort()).toEqual(['children', 'message']);
      await admin.cancel(id);
      expect((await admin.listJobs({ parent: id })).jobs).toMatchObject([
        { state: 'cancelled', parentId: id },
      ]);
      expect([await outcomes(), undone]).toEqual([['compensated'], [true]]);
      expect((await admin.getJob(id)).compensation).toMatchObject({
        state: 'completed',
        steps: [{ name: 'hold', state: 'done' }],
      });
      await expect(admin.retry(id)).rejects.toMatchObject(refusal('INVALID_STATE', /compensated/));
    });

    test('ends its sleep at a retry by hand', async () => {
      handle = (job) => job.sleep('nap', '9d');
      const id = await start();
      await outcomes();
      expect([await app.get(QueueAdmin).retry(id), await outcomes()]).toEqual([
        true,
        ['completed'],
      ]);
    });

    test('fails with a step that fails beside a sleep', async () => {
      handle = (job) =>
        Promise.all([
          job.sleep('long', '9d'),
          job.step('call', () => (job.attempt > 1 ? ran.push(1) : fail(new Error('down'))())),
        ]);
      const ran = [];
      await start();
      expect(await last()).toMatchObject({ outcome: 'retried', error: { message: 'down' } });
      await tester.advance('1h');
      expect([await outcomes(), ran]).toEqual([['waiting'], [1]]);
    });

    test('is held for a name that is stored for another kind of step', async () => {
      handle = (job) => job.sleep('x', '1h');
      const id = await start();
      await outcomes();
      handle = (job) => job.receive('x');
      await tester.advance('1h');
      expect(await outcomes()).toEqual(['waiting']);
      handle = (job) => job.sleep('x', '1h').then(() => job.id);
      await tester.advance('1m');
      expect(await results()).toEqual([id]);
    });

    test("retries a step without the job's attempts, and then throws the same in every run", async () => {
      const [seen, signals] = [[], []];
      const hang = ({ signal }) => (signals.push(signal), once(signal, 'abort'));
      handle = async (job) => {
        await job
          .step('call', hang, { maxAttempts: 4, backoff: () => '1m', timeout: 5 })
          .catch(({ name, message, attempts }) => seen.push([name, message, attempts]));
        await job.sleep('nap', '1m');
        return job.attempt;
      };
      await start();
      for (let count = 0; count < 4; count++) {
        expect(await outcomes()).toEqual(['waiting']);
        await tester.advance('1m');
      }
      expect(await results()).toEqual([1]);
      expect(signals.map(({ aborted }) => aborted)).toEqual([true, true, true, true]);
      const error = ['StepFailedError', 'The step "call" ran past its timeout of 5 ms.', 4];
      expect(seen).toEqual([error, error]);
    });

    test("gets its children's outcomes in order", async () => {
      handle = (job) => {
        if (job.payload === 'bad') throw new PermanentError('no');
        if (job.payload) return [job.payload, job.group, job.meta];
        return job.children(
          'all',
          ['good', 'bad'].map((payload) => ({ queue: 'work', payload, keepFor: 0 })),
        );
      };
      const id = await start({ group: 'acme', meta: { a: 'b' } });
      await outcomes();
      expect(await lastValueFrom(queue.watch(id))).toMatchObject({
        children: { total: 2, completed: 1, dead: 1, cancelled: 0 },
        result: [
          { id: expect.any(String), state: 'completed', result: ['good', 'acme', { a: 'b' }] },
          { id: expect.any(String), state: 'dead', error: 'no' },
        ],
      });
    });

    test('is compensated last step first, with retries, past a caught failure and with no new step', async () => {
      const ran = [];
      let failures = 1;
      handle = async (job) => {
        const step = (name) =>
          job.step(name, () => (ran.push(name), name), {
            compensate: (result) =>
              name === 'a' && failures--
                ? fail(new Error('down'))()
                : ran.push(`undo ${result} ${job.id}`),
          });
        await step('a');
        await job
          .step('optional', () => (ran.push('optional'), fail(new Error('caught'))()))
          .catch(() => undefined);
        await step('b');
        ran.push('outside');
        throw new PermanentError('no');
      };
      const id = await start();
      expect(await outcomes()).toEqual(['dead', 'retried']);
      await tester.advance('1h');
      expect(await tester.runJobs()).toMatchObject([{ outcome: 'compensated', compensates: id }]);
      expect(ran).toEqual(['a', 'optional', 'b', 'outside', `undo b ${id}`, `undo a ${id}`]);
    });
  });
});

test('createTestJob gives the errors that a running job does', async () => {
  await expect(unstorableStep(createTestJob(null))).rejects.toThrow(PermanentError);
  const job = createTestJob(null);
  await expect(permanentAfterFailedCompletion(job)).rejects.toThrow(PermanentError);
  expect(job.recorded.failure).toMatchObject({ error: { message: 'conflict' } });

  const completed = createTestJob(null);
  await completed.completeWith(() => 7);
  expect(completed.recorded.completion).toEqual({ result: 7 });
  await expect(completed.step('late', () => 1)).rejects.toMatchObject(refusal('JOB_LOST'));
});

test('without a database, jobs run and time advances under fake timers', async () => {
  const imports = [PgQueueTestingModule.forRoot()];
  const app = await Test.createTestingModule({ imports, providers: [Work] }).compile();
  const [queue, tester] = [app.get(QueueService), app.get(QueueTester)];
  handle = (job) => job.step('only', () => (job.progress(1), 'done'));
  jest.useFakeTimers();
  try {
    const { id } = await queue.enqueue('work', null, { delay: '1h' });
    const result = queue.result(id);
    jest.advanceTimersByTime(7200_000);
    expect(await tester.runJobs()).toEqual([]);
    await tester.advance('1h');
    await tester.runJobs();
    expect(await result).toBe('done');
  } finally {
    jest.useRealTimers();
    await app.close();
  }
});

test('createTestJob answers receives and children at once, and gives a step one attempt', async () => {
  const job = createTestJob(null, { messages: [{ name: 'paid', payload: 9 }] });
  expect([await job.receive('other'), await job.receive('paid')]).toEqual([
    null,
    { name: 'paid', payload: 9 },
  ]);
  const jobs = [{ queue: 'mail', payload: 1 }];
  expect(await job.children('all', jobs)).toMatchObject([{ state: 'completed' }]);
  expect(job.recorded.children).toEqual({ all: jobs });
  await expect(job.step('call', fail(new Error('down')), { maxAttempts: 3 })).rejects.toMatchObject(
    { name: 'StepFailedError', message: 'down' },
  );
});
