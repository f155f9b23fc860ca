import { AsyncLocalStorage } from 'node:async_hooks';
import {
  Body,
  Catch,
  Controller,
  Module,
  createParamDecorator,
  ForbiddenException,
  Inject,
  Injectable,
  ParseArrayPipe,
  ParseIntPipe,
  Scope,
  SetMetadata,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
  ValidationPipe,
} from '@nestjs/common';
import { APP_GUARD, Reflector, REQUEST } from '@nestjs/core';
import { WebSocketGateway } from '@nestjs/websockets';
import { IsEmail } from 'class-validator';
import {
  CurrentJob,
  defineQueue,
  Job,
  JobHandler,
  JobPayload,
  OnJobDead,
  OnNotify,
  PermanentError,
} from 'nestjs-pg-queue';
import { finalize, map, of, retry, timeout } from 'rxjs';
import { z } from 'zod';
import { until } from '../support/index.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start, reaches } = await jobsHarness();
const once = { maxAttempts: 1 };

class Deny {
  canActivate() {
    return false;
  }
}

async function deathOf(app, queue, payload = null, options: object = once) {
  return reaches((await app.queue.enqueue(queue, payload, options)).id, 'dead');
}

test("a method's guard decides, and global ones and a controller's do not", async () => {
  const ran = [];
  @Injectable()
  class Plan {
    constructor(private readonly reflector: Reflector) {}
    async canActivate(context) {
      const wanted = this.reflector.get('plan', context.getHandler());
      return context.getType() === 'job' && context.getArgByIndex(0).payload === wanted;
    }
  }
  @Controller()
  @UseGuards(Deny)
  class Handlers {
    @UseGuards(Plan)
    @SetMetadata('plan', 'pro')
    @JobHandler('guarded')
    handle(job: Job) {
      ran.push(job.payload);
    }
  }
  @Module({ controllers: [Handlers] })
  class Feature {}
  const app = await start({
    imports: [Feature],
    providers: [{ provide: APP_GUARD, useClass: Deny }],
  });
  await app.run('guarded', 'pro');
  const dead = await deathOf(app, 'guarded', 'free');
  expect(dead.errors).toMatchObject([{ message: 'The guard Plan refused the job.' }]);
  expect(ran).toEqual(['pro']);
});

test("a provider's class gives its enhancers to its handlers, and a gateway does not", async () => {
  const seen = [];
  const noting = (name) => ({
    canActivate: () => seen.push(name),
    catch: (error) => void seen.push(`${name} caught ${error.message}`),
  });
  @Injectable()
  @UseGuards(noting('class'))
  @UsePipes(ParseIntPipe)
  @UseFilters(noting('class'))
  class Handlers {
    @JobHandler('on-class')
    @UseGuards(noting('method'))
    handle(job: Job) {
      throw new Error(typeof job.payload);
    }
  }
  @WebSocketGateway()
  @UseGuards(Deny)
  class Gateway {
    @JobHandler('on-gateway')
    handle() {
      return 'ran';
    }
  }
  const app = await start({ providers: [Handlers, Gateway] });
  await deathOf(app, 'on-class', '7');
  expect(seen).toEqual(['class', 'method', 'class caught number']);
  expect(await app.run('on-gateway')).toBe('ran');
});

test('enhancers apply to @OnNotify, and a gap gets past its pipes', async () => {
  const seen = [];
  @Injectable()
  class Subscriber {
    @OnNotify('numbers')
    @UseGuards({ canActivate: (context) => context.getArgByIndex(0).payload !== '13' })
    @UseInterceptors({ intercept: (_, next) => next.handle().pipe(map((one) => seen.push(one))) })
    @UsePipes(ParseIntPipe)
    @UseFilters({ catch: (error, host) => seen.push([host.getType(), error.message]) })
    hear(event) {
      return event.payload ?? event.type;
    }
  }
  await start({ providers: [Subscriber] });
  await db.query(`notify numbers, '13'; notify numbers, '7'`);
  await until(() => seen.length === 2);
  await db.query(`select pg_terminate_backend(pid) from pg_stat_activity
    where datname = current_database() and application_name like '%listen%'`);
  await until(() => seen.length === 3);
  expect(seen).toEqual([['notification', 'The guard Object refused the notification.'], 7, 'gap']);
});

test('a guard holds though its method is wrapped or overridden', async () => {
  const Wrapped = (_target, _key, { value }) => ({ value: (...args) => value(...args) });
  class Parent {
    @JobHandler('overridden')
    @UseGuards(Deny)
    overridden() {}
  }
  class Handlers extends Parent {
    override overridden() {}

    @Wrapped
    @UseGuards(Deny)
    @JobHandler('rewrapped')
    rewrapped() {}
  }
  const app = await start({ providers: [Handlers] });
  for (const queue of ['overridden', 'rewrapped'])
    await expect(app.run(queue, null, once)).rejects.toThrow(/The guard Deny refused/);
});

test("a request's parameter decorator on a handler fails the boot", async () => {
  class Handlers {
    @JobHandler('body')
    handle(@Body() body: object) {
      return body;
    }
  }
  await expect(start({ providers: [Handlers] })).rejects.toMatchObject(
    refusal('INVALID_OPTION', /Parameter 1 of Handlers\.handle .*@JobPayload/),
  );
});

test('interceptors nest in order, and the handler runs in their async context', async () => {
  const path = new AsyncLocalStorage<string>();
  const adding = (name) => ({
    intercept: async (_, next) => path.run((path.getStore() ?? '') + name, () => next.handle()),
  });
  class Handlers {
    @JobHandler('nested')
    @UseInterceptors(adding('a'), adding('b'))
    handle() {
      return path.getStore();
    }
  }
  expect(await (await start({ providers: [Handlers] })).run('nested')).toBe('ab');
});

test("a guard holds on a factory's provider and on @OnJobDead", async () => {
  const refused = [];
  class Noting {
    canActivate(context) {
      refused.push(context.getHandler().name);
      return false;
    }
  }
  class Made {
    @JobHandler('made')
    @UseGuards(Noting)
    handle() {}

    @OnJobDead('made')
    @UseGuards(Noting)
    mourn() {}
  }
  const app = await start({ providers: [{ provide: 'made', useFactory: () => new Made() }] });
  await deathOf(app, 'made');
  await until(() => refused.length > 1);
  expect(refused.slice(0, 2)).toEqual(['handle', 'mourn']);
});

test('a request-scoped guard is made for each job', async () => {
  @Injectable({ scope: Scope.REQUEST })
  class Own {
    constructor(@Inject(REQUEST) private readonly job: Job) {}
    canActivate() {
      return this.job.payload === 'yes';
    }
  }
  @Injectable()
  class Handlers {
    @JobHandler('scoped-guard')
    @UseGuards(Own)
    handle() {
      return 'ran';
    }
  }
  const app = await start({ providers: [Handlers] });
  expect(await app.run('scoped-guard', 'yes')).toBe('ran');
  const dead = await deathOf(app, 'scoped-guard', 'no');
  expect(dead.errors[0].name).toBe('ForbiddenException');
});

test('pipes make a DTO of the payload, and a refusal says what is wrong', async () => {
  class Welcome {
    @IsEmail() email: string;
  }
  const Tenant = createParamDecorator((_, context) => context.getArgByIndex(0).group);
  @Injectable()
  class Handlers {
    @JobHandler('dto')
    @UsePipes(new ValidationPipe({ transform: true, whitelist: true }))
    dto(@CurrentJob() job: Job, @JobPayload() dto: Welcome, @Tenant() tenant: string) {
      return [job.queue, dto instanceof Welcome, dto, tenant];
    }

    @JobHandler('number')
    number(@JobPayload(ParseIntPipe) n: number, job: Job) {
      return [n, job.payload];
    }

    @JobHandler('undecorated')
    @UsePipes(ParseIntPipe)
    undecorated(job: Job) {
      return job.payload;
    }

    @JobHandler('list', { batch: { size: 2, wait: '1h' } })
    list(@JobPayload() payloads: number[], @CurrentJob() jobs: Job[], batch) {
      return batch.completeWith(() => payloads.map((n) => n * jobs.length));
    }
  }
  const app = await start({ providers: [Handlers] });
  const email = 'a@example.com';
  const result = await app.run('dto', { email, extra: 1 }, { group: 'acme' });
  expect(result).toEqual(['dto', true, { email }, 'acme']);
  const dead = await deathOf(app, 'dto', { email: 'no' });
  expect(dead.errors).toMatchObject([{ message: 'email must be an email' }]);
  expect(await app.run('number', '7')).toEqual([7, '7']);
  expect(await app.run('undecorated', '7')).toBe(7);
  expect(await Promise.all([app.run('list', 1), app.run('list', 2)])).toEqual([2, 4]);
});

test('an interceptor maps the result, and ends with each run of a job that sleeps', async () => {
  let ends = 0;
  const wrapping = {
    intercept: (_, next) =>
      next.handle().pipe(
        map((value) => ({ value })),
        finalize(() => ends++),
      ),
  };
  @Injectable()
  class Handlers {
    @JobHandler('intercepted')
    @UseInterceptors(wrapping)
    async handle(job: Job) {
      await job.sleep('nap', 200);
      return 1;
    }
  }
  const app = await start({ providers: [Handlers] });
  expect(await app.run('intercepted')).toEqual({ value: 1 });
  expect(ends).toBe(2);
});

test('a retry does not overlap a handler that an interceptor gave up on', async () => {
  const events = [];
  @Injectable()
  class Handlers {
    @JobHandler('impatient', { backoff: () => 0 })
    @UseInterceptors({ intercept: (_, next) => next.handle().pipe(timeout(1)) })
    async handle() {
      events.push('start');
      await new Promise((resolve) => setTimeout(resolve, 200));
      events.push('end');
    }
  }
  await deathOf(await start({ providers: [Handlers] }), 'impatient', null, { maxAttempts: 2 });
  expect(events).toEqual(['start', 'end', 'start', 'end']);
});

test('a filter may replace an error, and cannot turn it into a success', async () => {
  const seen = [];
  @Catch()
  class Swallowing {
    catch(error, host) {
      seen.push([error.message, host.getType()]);
      return 'fine';
    }
  }
  @Catch(ForbiddenException)
  class Final {
    catch() {
      throw new PermanentError('Never allowed');
    }
  }
  @Injectable()
  class Handlers {
    @JobHandler('filtered')
    @UseFilters(Swallowing, Final)
    @UseGuards({ canActivate: (context) => context.getArgByIndex(0).payload })
    handle() {
      throw new Error('Broken');
    }
  }
  const app = await start({ providers: [Handlers] });
  expect((await deathOf(app, 'filtered', true)).errors).toMatchObject([{ message: 'Broken' }]);
  const refused = await deathOf(app, 'filtered', false, { maxAttempts: 5 });
  expect(refused.errors).toMatchObject([{ message: 'Never allowed' }]);
  expect(seen).toEqual([['Broken', 'job']]);
});

test("an interceptor's early answer holds the ordering key until the handler ends", async () => {
  const events = [];
  const fallback = timeout({ first: 1, with: () => of('late') });
  @Injectable()
  class Handlers {
    @JobHandler('fallback')
    @UseInterceptors({ intercept: (_, next) => next.handle().pipe(fallback) })
    async handle() {
      events.push('start');
      await new Promise((resolve) => setTimeout(resolve, 200));
      events.push('end');
    }
  }
  const app = await start({ providers: [Handlers] });
  const run = () => app.run('fallback', null, { orderingKey: 'a' });
  expect(await Promise.all([run(), run()])).toEqual(['late', 'late']);
  expect(events).toEqual(['start', 'end', 'start', 'end']);
});

test('ParseArrayPipe checks each DTO of a batch', async () => {
  class Welcome {
    @IsEmail() email: string;
  }
  @Injectable()
  class Handlers {
    @JobHandler('dtos', { batch: { size: 2 } })
    handle(@JobPayload(new ParseArrayPipe({ items: Welcome })) all: Welcome[]) {
      return all;
    }
  }
  const dead = await deathOf(await start({ providers: [Handlers] }), 'dtos', { email: 'no' });
  expect(dead.errors).toMatchObject([{ message: 'email must be an email' }]);
});

describe('a second try within one attempt', () => {
  const toCents = { transform: (euros: number) => euros * 100 };
  const failsFirst = (seen, payload) => {
    if (seen.push(payload) === 1) throw new Error('Try again');
    return seen;
  };

  test("by an interceptor pipes the job's own payload, as a controller's does", async () => {
    const seen = [];
    @Injectable()
    class Handlers {
      @JobHandler('retried', once)
      @UseInterceptors({ intercept: (_, next) => next.handle().pipe(retry(1)) })
      @UsePipes(toCents)
      handle(job: Job) {
        return failsFirst(seen, job.payload);
      }
    }
    expect(await (await start({ providers: [Handlers] })).run('retried', 5)).toEqual([500, 500]);
  });

  test("by around checks and pipes the job's own payload", async () => {
    const seen = [];
    const queue = defineQueue('wrapped', { schema: z.string().transform(Number) });
    @Injectable()
    class Handlers {
      @JobHandler(queue, once)
      @UsePipes(toCents)
      handle(job: Job) {
        return failsFirst(seen, job.payload);
      }
    }
    const app = await start({ providers: [Handlers], around: (_, next) => next().catch(next) });
    expect(await app.run(queue, '5')).toEqual([500, 500]);
  });
});
