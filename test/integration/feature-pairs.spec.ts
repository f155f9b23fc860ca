import { AsyncLocalStorage } from 'node:async_hooks';
import { Injectable, UseInterceptors } from '@nestjs/common';
import { Job, JobHandler, OnJobDead, PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import { finalize, retry } from 'rxjs';
import { eventually, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness } from './jobs-harness.js';

const { start, reaches } = await jobsHarness();
const once = { maxAttempts: 1 };

/** Enqueues a job that fails, and gives its details once it is compensated. */
async function compensated({ app, queue }, name: string) {
  const { id } = await queue.enqueue(name, null);
  return until(async () => {
    const job = await app.get(QueueAdmin).getJob(id);
    return job.compensation?.state === 'completed' && job;
  });
}

test('an @OnJobDead method never gets a payload that is no report of a death', async () => {
  const heard = [];
  @Injectable()
  class Deaths {
    @OnJobDead('charge', once)
    report(job: Job) {
      heard.push(job.payload);
    }
  }
  const { queue } = await start({ providers: [Deaths] });
  for (const payload of [{ id: '1' }, 'text', null, { job: { id: '1' } }]) {
    const { errors } = await reaches((await queue.enqueue('dead:charge', payload)).id, 'dead');
    expect(errors).toMatchObject([
      { code: 'INVALID_PAYLOAD', message: expect.stringContaining('not the report of a death') },
    ]);
  }
  expect(heard).toEqual([]);
});

test("a compensation runs in its interceptor's context, and the interceptor then ends", async () => {
  const tenant = new AsyncLocalStorage<string>();
  const seen = [];
  const interceptor = {
    intercept(_, next) {
      seen.push('lock');
      return tenant.run('acme', () => next.handle().pipe(finalize(() => seen.push('unlock'))));
    },
  };
  let failures = 1;
  const compensate = () => {
    seen.push(`refund ${tenant.getStore()}`);
    if (failures-- > 0) throw new Error('Not now');
  };
  @Injectable()
  class Payments {
    @JobHandler('intercepted', { backoff: () => 0 })
    @UseInterceptors(interceptor)
    async pay(job: Job) {
      await job.step('charge', () => seen.push(`charge ${tenant.getStore()}`), { compensate });
      throw new PermanentError('Declined');
    }
  }
  await compensated(await start({ providers: [Payments] }), 'intercepted');
  expect(seen).toEqual(
    ['charge', 'refund', 'refund'].flatMap((what) => ['lock', `${what} acme`, 'unlock']),
  );
});

test("what a compensation logs is in the failed job's log", async () => {
  const pay = async (job: Job) => {
    await job.step('charge', () => job.log('Charged'), { compensate: () => job.log('Refunded') });
    throw new PermanentError('Declined');
  };
  const app = await start({ providers: [handler('logged', pay)] });
  const { id } = await compensated(app, 'logged');
  await eventually(
    async () => {
      const { log } = await app.app.get(QueueAdmin).getJob(id);
      expect(log.map(({ message }) => message)).toEqual(['Charged', 'Refunded']);
    },
    { timeout: 10_000 },
  );
});

describe.each(['an interceptor', 'around'])('a workflow that %s calls again', (wrapper) => {
  const entry = handler('entry', () => undefined);

  function startWith(pay: (job: Job) => Promise<unknown>) {
    if (wrapper === 'around') {
      const around = (_, next) => next().catch(next);
      return start({ around, providers: [handler(wrapper, pay, once), entry] });
    }
    @Injectable()
    class Payments {
      @JobHandler(wrapper, once)
      @UseInterceptors({ intercept: (_, next) => next.handle().pipe(retry(1)) })
      pay(job: Job) {
        return pay(job);
      }
    }
    return start({ providers: [Payments, entry] });
  }

  test('goes on from its stored steps and waits', async () => {
    let charges = 0;
    let mails = 0;
    const app = await startWith(async (job) => {
      await job.sleep('pause', 1);
      const charge = await job.step('charge', () => ++charges, { transaction: true });
      await job.children('ledger', [{ queue: 'entry', payload: null }]);
      await job.receive('objection', { timeout: 1 });
      await job.step('mail', () => {
        if (++mails === 1) throw new Error('Not now');
      });
      return charge;
    });
    expect(await app.run(wrapper)).toBe(1);
    expect([charges, mails]).toEqual([1, 2]);
  });

  test('still may not use a name twice in one call', async () => {
    const app = await startWith(async (job) => {
      for (const item of [1, 2]) await job.step('charge', () => item);
    });
    await expect(app.run(wrapper)).rejects.toThrow('"charge" is used twice');
  });
});
