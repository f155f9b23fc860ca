import { Controller, Get, Inject, Injectable, Module, Scope, UseGuards } from '@nestjs/common';
import { ContextIdFactory, LazyModuleLoader, ModuleRef, REQUEST } from '@nestjs/core';
import { JobHandler, OnNotify } from 'nestjs-pg-queue';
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
  test.each(['EXPORTER', Port])('fails the boot with the token %p', async (token) => {
    const booting = start({ providers: providers(token, () => new Exporter()) });
    await expect(booting).rejects.toMatchObject(
      refusal('INVALID_OPTION', /Exporter\.run would never be called.*(EXPORTER|Port)/),
    );
  });

  test('is named in the log if it hides what it makes', async () => {
    const make = () => new Exporter();
    const { logs } = await start({ providers: providers('HIDDEN', () => make()) });
    expect(logs.join('\n')).toMatch(/Exporter\.run is not called.*HIDDEN/);
  });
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

test('lazily loading a module fails if it has a handler', async () => {
  class Late {
    @JobHandler('late')
    run() {}
  }
  @Module({ providers: [Late] })
  class WithHandler {}
  @Module({ providers: [Session] })
  class Plain {}
  const loader = (await start()).app.get(LazyModuleLoader);
  await expect(loader.load(() => WithHandler)).rejects.toMatchObject(
    refusal('INVALID_OPTION', /Late\.run .*lazily/),
  );
  expect(await loader.load(() => Plain)).toBeInstanceOf(ModuleRef);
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
