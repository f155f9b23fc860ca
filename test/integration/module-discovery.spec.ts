import { jest } from '@jest/globals';
import { Controller, Get, Inject, Injectable, Module, Scope, UseGuards } from '@nestjs/common';
import {
  ContextIdFactory,
  DiscoveryService,
  LazyModuleLoader,
  ModuleRef,
  REQUEST,
} from '@nestjs/core';
import { JobHandler, JobPayload, OnJobDead, OnNotify } from 'nestjs-pg-queue';
import { jobsHarness, refusal } from './jobs-harness.js';

const { start, serve, typeOrm, pgQueue } = await jobsHarness();

@Injectable({ scope: Scope.REQUEST })
class Session {}

function Bound(_target, _key, { value }) {
  return {
    configurable: true,
    get() {
      return value.bind(this);
    },
  };
}

test('a handler that another decorator has made a getter runs', async () => {
  @Injectable()
  class Mail {
    @Bound
    @JobHandler('inner')
    inner() {
      return this.constructor.name;
    }
    @JobHandler('outer')
    @Bound
    outer() {
      return this.constructor.name;
    }
    get unrelated() {
      throw new Error('Discovery read a getter.');
    }
  }
  const app = await start({ providers: [Mail] });
  expect([await app.run('inner'), await app.run('outer')]).toEqual(['Mail', 'Mail']);
});

test('a decorated member that is no function fails the boot', async () => {
  class Odd {
    @JobHandler('odd')
    get size() {
      return 1;
    }
  }
  await expect(start({ providers: [Odd] })).rejects.toMatchObject(
    refusal('INVALID_OPTION', /Odd\.size, which is not a function/),
  );
});

describe('a factory with a request-scoped dependency', () => {
  class Exporter {
    @JobHandler('export')
    run() {
      return 'ran';
    }
  }
  const providers = (provide, useFactory) => [Session, { provide, useFactory, inject: [Session] }];

  test('has its handler run if its token is the class', async () => {
    const app = await start({ providers: providers(Exporter, () => new Exporter()) });
    expect(await app.run('export')).toBe('ran');
  });

  abstract class Port {}
  test.each(['EXPORTER', Port])('is named in the log with the token %p', async (token) => {
    const { logs } = await start({ providers: providers(token, () => new Exporter()) });
    expect(logs.join('\n')).toMatch(/Exporter\.run is not called.*factory of (EXPORTER|Port)\?/);
  });
});

test('a method that a mixin has copied runs, with its parameters and both classes’ guards', async () => {
  class Greets {
    @JobHandler('mixed')
    @UseGuards({ canActivate: (context) => context.getArgByIndex(0).payload !== 'Eve' })
    greet(@JobPayload() name: string) {
      return `${this.greeting}, ${name}`;
    }
  }
  @UseGuards({ canActivate: (context) => context.getArgByIndex(0).payload !== 'Mal' })
  class Desk {
    greeting = 'Hello';
  }
  Object.defineProperties(Desk.prototype, Object.getOwnPropertyDescriptors(Greets.prototype));
  const app = await start({ providers: [Desk] });
  expect(await app.run('mixed', 'Ada')).toBe('Hello, Ada');
  for (const name of ['Eve', 'Mal'])
    await expect(app.run('mixed', name, { maxAttempts: 1 })).rejects.toThrow(/guard/);
});

test('a guard that is no provider fails the boot', async () => {
  class Bans {
    canActivate = () => true;
    @OnNotify('bans')
    reload() {}
  }
  @Controller()
  class Pages {
    @Get()
    @UseGuards(Bans)
    home() {}
  }
  const metadata = { imports: [typeOrm(), pgQueue()], controllers: [Pages] };
  await expect(serve(metadata)).rejects.toMatchObject(refusal('INVALID_OPTION', /Bans\.reload/));
  await serve({ ...metadata, providers: [Bans] });
});

test('the log names each decorated method of a lazily loaded module', async () => {
  class Late {
    @JobHandler('late')
    run() {}
    @OnNotify('late')
    hear() {}
    @OnJobDead('late')
    mourn() {}
  }
  @Module({ providers: [Late, Session] })
  class Lazy {}
  const { app, logs, close } = await start();
  await app.get(LazyModuleLoader).load(() => Lazy);
  await close();
  const named = logs.flatMap((line) => /(\S+) is never called.*lazily/.exec(line)?.[1] ?? []);
  expect(named.sort()).toEqual(['Late.hear', 'Late.mourn', 'Late.run']);
});

describe('on a Nest that has changed', () => {
  @Injectable()
  class Shared {
    @JobHandler('shared')
    run() {
      return this.constructor.name;
    }
  }
  @Injectable({ scope: Scope.REQUEST })
  class Scoped {
    constructor(@Inject(REQUEST) private readonly job: object) {}
    @JobHandler('scoped')
    run() {
      return this.job.payload;
    }
  }
  async function logAfterJobsRan() {
    const app = await start({ providers: [Shared, Scoped] });
    expect([await app.run('shared'), await app.run('scoped', 7)]).toEqual(['Shared', 7]);
    return app.logs.join('\n');
  }
  /** Nest's decorator then leaves no metadata to be found. */
  function hide(key) {
    const { defineMetadata } = Reflect;
    jest
      .spyOn(Reflect, 'defineMetadata')
      .mockImplementation((...args) => args[0] === key || defineMetadata(...args));
  }

  test('nothing is said while it has not', async () => {
    expect(await logAfterJobsRan()).not.toMatch(/version of Nest/);
  });

  test('handlers run though its records keep only their documented members', async () => {
    const { getProviders } = DiscoveryService.prototype;
    const bare = new Map();
    jest.spyOn(DiscoveryService.prototype, 'getProviders').mockImplementation(function () {
      return getProviders.call(this).map((wrapper) => {
        const { token, metatype, instance } = wrapper;
        if (!bare.has(wrapper)) bare.set(wrapper, { token, metatype });
        return Object.assign(bare.get(wrapper), { instance });
      });
    });
    expect(await logAfterJobsRan()).toMatch(/has no isDependencyTreeStatic.*looks its provider up/);
  });

  test("handlers run though it keeps a request's context elsewhere", async () => {
    jest.spyOn(ContextIdFactory, 'getByRequest').mockImplementation(ContextIdFactory.create);
    expect(await logAfterJobsRan()).toMatch(/getByRequest\(job\) gives a new context/);
  });

  test('handlers run though it hides their interceptors', async () => {
    hide('__interceptors__');
    expect(await logAfterJobsRan()).toMatch(/hides @UseInterceptors/);
  });

  test('the boot fails if it hides their guards', async () => {
    hide('__guards__');
    await expect(start()).rejects.toMatchObject(refusal('INVALID_STATE', /hides @UseGuards/));
  });
});

describe('a job is a request', () => {
  afterEach(() => ContextIdFactory.apply(undefined));

  let poolsMade = 0;
  @Injectable({ scope: Scope.REQUEST, durable: true })
  class TenantPool {
    readonly number = ++poolsMade;
    constructor(@Inject(REQUEST) readonly tenant: object) {}

    @JobHandler('durable')
    handle() {
      return [this.number, this.tenant.id];
    }
  }
  @Injectable({ scope: Scope.REQUEST })
  class PerJob {
    constructor(
      @Inject(REQUEST) private readonly job: object,
      private readonly moduleRef: ModuleRef,
    ) {}

    @JobHandler('per job')
    async handle(job) {
      const again = await this.moduleRef.resolve(PerJob, ContextIdFactory.getByRequest(job));
      return { isSame: again === this && this.job === job, id: job.id, plan: job.plan };
    }
  }

  test('to a ContextIdStrategy, so a durable provider is made once for each tenant', async () => {
    const tenants = { a: ContextIdFactory.create(), b: ContextIdFactory.create() };
    ContextIdFactory.apply({
      attach: (contextId, { group }) => ({
        resolve: ({ isTreeDurable }) => (isTreeDurable ? tenants[group] : contextId),
        payload: { id: group, plan: 'gold' },
      }),
    });
    const app = await start({ providers: [TenantPool, PerJob] });
    const results = [];
    for (const group of 'abab') results.push((await app.run('durable', null, { group })).join(''));
    expect(results).toEqual(['1a', '2b', '1a', '2b']);

    const { id } = await app.queue.enqueue('per job', null, { group: 'a' });
    expect(await app.queue.result(id)).toEqual({ isSame: true, id, plan: 'gold' });
  });

  test('that a strategy for HTTP alone fails only where a durable provider is needed', async () => {
    ContextIdFactory.apply({ attach: (_, request) => request.headers.tenant });
    const app = await start({ providers: [TenantPool, PerJob] });
    expect(await app.run('per job')).toMatchObject({ isSame: true });
    await expect(app.run('durable', null, { maxAttempts: 1 })).rejects.toMatchObject(
      refusal('JOB_DEAD', /ContextIdStrategy/),
    );
  });
});
