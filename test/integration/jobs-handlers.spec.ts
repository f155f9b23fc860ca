import { AsyncLocalStorage } from 'node:async_hooks';
import { Controller, Get, Inject, Injectable, Module, Scope } from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR, REQUEST } from '@nestjs/core';
import { Job, JobHandler, PermanentError, QueueService } from 'nestjs-pg-queue';
import { defer, filter, firstValueFrom, of, throwError } from 'rxjs';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { start, serve, typeOrm, pgQueue, jobs, reaches } = await jobsHarness();

function moduleOf(metadata) {
  @Module(metadata)
  class Feature {}
  return Feature;
}

test('a job carries what it was enqueued with', async () => {
  let seen;
  const { queue } = await start({ providers: [handler('fields', (job) => void (seen = job))] });
  const meta = { requestId: 'r-1 😀' };
  const { id } = await queue.enqueue('fields', { a: 1 }, { meta, group: 'acme', maxAttempts: 4 });
  await queue.result(id);
  const given = { id, queue: 'fields', payload: { a: 1 }, meta, group: 'acme', maxAttempts: 4 };
  expect(seen).toMatchObject({ ...given, attempt: 1, signal: { aborted: false } });
  expect(Math.abs(seen.createdAt - (await jobs('fields'))[0].created_at)).toBeLessThanOrEqual(1);

  await queue.result((await queue.enqueue('fields', null)).id);
  expect([seen.meta, seen.group]).toEqual([{}, undefined]);
});

describe('handlers are found on', () => {
  test('request-scoped providers and their dependents, fresh for each job, which is REQUEST', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Tenant {
      uses = 0;
      constructor(@Inject(REQUEST) readonly job: Job) {}

      @JobHandler('scoped')
      handle(job: Job) {
        return [this.job === job, this.job.payload, ++this.uses];
      }
    }
    @Injectable()
    class Dependent {
      constructor(private readonly tenant: Tenant) {}

      @JobHandler('dependent')
      handle(job: Job) {
        return this.tenant.handle(job);
      }
    }
    const app = await start({ imports: [moduleOf({ providers: [Tenant, Dependent] })] });
    const results = ['scoped', 'scoped', 'dependent', 'dependent'].map((name, n) =>
      app.run(name, n),
    );
    expect(await Promise.all(results)).toEqual([0, 1, 2, 3].map((n) => [true, n, 1]));
  });

  test('a transient provider, once however many inject it', async () => {
    @Injectable({ scope: Scope.TRANSIENT })
    class Transient {
      uses = 0;
      @JobHandler('transient')
      handle() {
        return ++this.uses;
      }
    }
    const users = ['a', 'b'].map((provide) => ({
      provide,
      inject: [Transient],
      useFactory: () => 1,
    }));
    const app = await start({ providers: [Transient, ...users] });
    expect([await app.run('transient'), await app.run('transient')]).toEqual([1, 1]);
  });

  test('aliased, value, factory and class providers, once each', async () => {
    const [Aliased, Value, Made, Named] = ['alias', 'value', 'factory', 'class'].map((name) =>
      handler(name, () => name),
    );
    const app = await start({
      providers: [
        { provide: 'alias', useExisting: Aliased },
        Aliased,
        { provide: 'again', inject: [Aliased], useFactory: (same) => same },
        { provide: 'value', useValue: new Value() },
        { provide: 'factory', useFactory: async () => new Made() },
        { provide: Symbol('class'), useClass: Named, scope: Scope.REQUEST },
        ...[null, 5, Object.create(null), () => 1].map((useValue, n) => ({
          provide: `odd ${n}`,
          useValue,
        })),
      ],
    });
    for (const name of ['alias', 'value', 'factory', 'class'])
      expect(await app.run(name)).toBe(name);
  });

  test('base classes, overridden methods and methods with several queues', async () => {
    class Base {
      @JobHandler('inherited')
      inherited() {
        return this.constructor.name;
      }
      @JobHandler('overridden')
      @JobHandler('second')
      overridden() {
        return 'base';
      }
    }
    @Injectable()
    class Derived extends Base {
      override overridden() {
        return 'derived';
      }
    }
    const app = await start({ providers: [Derived] });
    const results = ['inherited', 'overridden', 'second'].map((name) => app.run(name));
    expect(await Promise.all(results)).toEqual(['Derived', 'derived', 'derived']);
  });
});

test("a controller's handler is untouched by global guards, interceptors and filters", async () => {
  @Controller()
  class Orders {
    @Get()
    list() {
      return [];
    }
    @JobHandler('controller', { maxAttempts: 1 })
    handle(job: Job) {
      if (job.payload) throw new Error('failed');
      return 'ran';
    }
  }
  const app = await serve({
    imports: [typeOrm(), pgQueue()],
    controllers: [Orders],
    providers: [
      { provide: APP_GUARD, useValue: { canActivate: () => false } },
      { provide: APP_INTERCEPTOR, useValue: { intercept: () => of('intercepted') } },
      {
        provide: APP_FILTER,
        useValue: { catch: (_, host) => host.switchToHttp().getResponse().send('filtered') },
      },
    ],
  });
  const queue = app.get(QueueService);
  const [good, bad] = await queue.enqueueMany('controller', [
    { payload: false },
    { payload: true },
  ]);
  expect(await (await fetch(app.url)).text()).toBe('filtered');
  expect(await queue.result(good.id)).toBe('ran');
  await expect(queue.result(bad.id)).rejects.toMatchObject(refusal('JOB_DEAD', /failed/));
});

test('a returned Observable is run to its end', async () => {
  const stream = ({ payload }) =>
    defer(() => (payload ? throwError(() => new Error('broke')) : of(1, 2)));
  const app = await start({ providers: [handler('stream', stream, { maxAttempts: 1 })] });
  expect(await app.run('stream', false)).toBe(2);
  await expect(app.run('stream', true)).rejects.toMatchObject(refusal('JOB_DEAD', /broke/));
});

test('two handlers for one queue fail the boot', async () => {
  await expect(
    start({ providers: [handler('twice', () => 1), handler('twice', () => 2)] }),
  ).rejects.toMatchObject(refusal('DUPLICATE_HANDLER', /"twice".*Handler.handle/));
});

test('a wrong decorator is refused where it is written', () => {
  expect(() => JobHandler('a', { concurency: 1 })).toThrow(/Did you mean "concurrency"/);
  expect(() => JobHandler('a', { timeout: true })).toThrow(/timeout/);
  expect(() => JobHandler('a', { backoff: { type: 'linear' } })).toThrow(/backoff.delay/);
  expect(() => JobHandler(undefined)).toThrow(/queue name/);
  expect(() => JobHandler('a')(class {}, 'run', {})).toThrow(/static/);
});

describe('around', () => {
  const THREE_AT_ONCE = { batch: { size: 3, wait: '10s' } };
  const THREE_JOBS = [{ payload: 1 }, { payload: 2 }, { payload: 3 }];
  const decline = handler('declined', () => Promise.reject(new Error('declined')), {
    maxAttempts: 1,
  });

  test('gives each run its context', async () => {
    const tenant = new AsyncLocalStorage();
    const read = () => new Promise(setImmediate).then(() => tenant.getStore());
    const app = await start({
      around: (job, next) => tenant.run(job.meta.tenant, next),
      providers: [handler('tenant', read)],
    });
    const results = ['a', 'b'].map((name) => app.run('tenant', null, { meta: { tenant: name } }));
    expect(await Promise.all(results)).toEqual(['a', 'b']);
  });

  test.each([
    ['reports the error without rethrowing', (_, next) => next().catch(() => 'an event id')],
    ['forgets to return', (_, next) => void next()],
  ])("that %s leaves the handler's outcome as it is", async (_, around) => {
    const app = await start({ around, providers: [decline, handler('fine', async () => 'fine')] });
    expect(await app.run('fine')).toBe('fine');
    await expect(app.run('declined')).rejects.toMatchObject(refusal('JOB_DEAD', /declined/));
  });

  test('may replace an error, snooze on one, or skip the handler', async () => {
    let hasSnoozed = false;
    const around = (job, next) => {
      if (job.payload === 'skip') return 'skipped';
      return next().catch((error) => {
        if (hasSnoozed) throw new PermanentError(`twice ${error.message}`);
        hasSnoozed = true;
        return job.snooze(0);
      });
    };
    const app = await start({ around, providers: [decline] });
    expect(await app.run('declined', 'skip')).toBe('skipped');
    await expect(app.run('declined')).rejects.toMatchObject(refusal('JOB_DEAD', /twice declined/));
  });

  test.each([
    ['before the handler', (job) => job.snooze('1h')],
    ['on its error', (job, next) => next().catch(() => job.snooze('1h'))],
  ])('that snoozes %s snoozes the whole batch', async (when, around) => {
    const name = `snoozed ${when}`;
    const refuse = handler(name, () => Promise.reject(new Error('busy')), THREE_AT_ONCE);
    const { queue } = await start({ around, providers: [refuse] });
    const enqueued = await queue.enqueueMany(name, THREE_JOBS);
    const hasRun = ({ state }) => state !== 'ready' && state !== 'running';
    for (const { id } of enqueued) {
      const update = await firstValueFrom(queue.watch(id).pipe(filter(hasRun)));
      expect(update).toEqual({ id, state: 'scheduled', attempt: 0 });
    }
  });

  test('that skips a batch with a list gives each job its result', async () => {
    const providers = [handler('listed', () => [1, 2, 3], THREE_AT_ONCE)];
    const { queue } = await start({ around: () => ['a', 'b', 'c'], providers });
    const enqueued = await queue.enqueueMany('listed', THREE_JOBS);
    // Waiting for a result locks its job briefly, so a claim could skip it and reorder the batch.
    await reaches(enqueued[0].id, 'completed');
    expect(await Promise.all(enqueued.map(({ id }) => queue.result(id)))).toEqual(['a', 'b', 'c']);
  });

  test.each([
    ['skips', () => 'skipped'],
    ['fails', (job) => job.fail(new Error('only this'))],
    ['snoozes', (job) => void job.snooze('1h')],
  ])('that only %s the first job of a batch completes none', async (name, around) => {
    const providers = [handler(name, () => [1, 2, 3], { ...THREE_AT_ONCE, maxAttempts: 1 })];
    const { queue } = await start({ around, providers });
    const [, second] = await queue.enqueueMany(name, THREE_JOBS);
    await reaches(second.id, 'dead');
    await expect(queue.result(second.id)).rejects.toMatchObject(
      refusal('JOB_DEAD', /did not call next/),
    );
  });
});
