import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import {
  BadRequestException,
  Injectable,
  NotFoundException,
  UseGuards,
  UsePipes,
} from '@nestjs/common';
import {
  defineMessage,
  defineQueue,
  type Job,
  JobHandler,
  PermanentError,
  QueueAdmin,
} from 'nestjs-pg-queue';
import { z } from 'zod';
import { DatabaseHealth, QueueEngine } from '@pg-queue/queue';
import { createDatabase, gate, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

// The promises of a workflow, one example at a time, on Postgres. A test deploys by changing `work`.

let work: (job) => unknown;
let ran: unknown[];
beforeEach(() => void (ran = []));

const tenant = new AsyncLocalStorage<string>();
let isAllowed = true;
const guard = { canActivate: () => (tenant.enterWith('acme'), isAllowed) };
let isValid = true;
const pipe = {
  transform: (value) => (isValid ? value : Promise.reject(new BadRequestException())),
};
let schema: z.ZodType = z.any();
const deployed = {
  '~standard': {
    version: 1,
    vendor: 'test',
    validate: (value) => schema['~standard'].validate(value),
  },
} as z.ZodType;

const Checked = defineQueue('checked', { schema: deployed });

@Injectable()
class Guarded {
  @JobHandler('guarded')
  @UseGuards(guard)
  @UsePipes(pipe)
  run(job: Job): unknown {
    return work(job);
  }
}

const db = await createDatabase();
const options = { backoff: () => 0, maxAttempts: 3, abortGrace: 2000 };
const { app, queue, logs } = await startApp(db, {
  pollInterval: '1h',
  providers: [
    handler('work', (job) => work(job), options),
    handler('batched', ([job]: any) => work(job), { ...options, batch: { size: 2 } }),
    handler('single', (job) => work(job), { concurrency: 1 }),
    handler(Checked, (job) => work(job), options),
    handler(defineQueue('mostly plain', { schema: deployed }), (job) => work(job), options),
    handler('impatient', (job) => work(job), { ...options, maxAttempts: 20, timeout: 500 }),
    Guarded,
  ],
});
const admin = app.get(QueueAdmin);

const start = async (name = 'work', payload: unknown = null, how = {}) =>
  (await queue.enqueue(name, payload, how)).id;
const run = async (name?: string, payload?: unknown, how?: object) =>
  queue.result(await start(name, payload, how));
const shown = (id: string, is: (job) => unknown) =>
  until(async () => admin.getJob(id).then((job) => is(job) && job));
const reaches = (id: string, state: string) => shown(id, (job) => job.state === state);
const undone = (id: string) => shown(id, (job) => job.compensation?.state === 'completed');
/** Ends the long sleep that the job has parked in, so that it is replayed. */
const wake = (id: string) => reaches(id, 'scheduled').then(() => admin.retry(id));
const finish = (id: string) => wake(id).then(() => queue.result(id));
const step = (job, name: string, more = {}) => job.step(name, () => (ran.push(name), name), more);
const failing =
  (name: string, error: unknown = new Error(name)) =>
  () => {
    ran.push(name);
    throw error;
  };

describe('a replay', () => {
  test('goes past a caught failure as the first run did, and shows that in its history', async () => {
    work = async (job) => {
      const paid = await job.step('card', failing('card')).catch(() => step(job, 'wallet'));
      return job.sleep('nap', '1d').then(() => paid);
    };
    const id = await start();
    expect([await finish(id), ran]).toEqual(['wallet', ['card', 'wallet']]);
    const at = expect.any(Date);
    expect((await admin.getJob(id)).history).toMatchObject([
      { name: 'card', kind: 'step', state: 'failed', at, error: { message: 'card' } },
      { name: 'wallet', state: 'done', at, error: null },
      { name: 'nap', kind: 'sleep', state: 'done', at },
    ]);
  });

  test('runs a step again whose failure failed the attempt, after others or not', async () => {
    work = async (job) => {
      try {
        return await job.step('call', ({ attempt }) => (attempt < 3 ? failing('call')() : attempt));
      } finally {
        await step(job, 'tidy');
      }
    };
    expect([await run(), ran]).toEqual([3, ['call', 'tidy', 'call']]);
  });

  test('has the same winner of a race, and the loser gets no further attempt', async () => {
    work = async (job) => {
      const pay = job.step('pay', failing('pay'), { maxAttempts: 9, backoff: () => 400 });
      const winner = await Promise.race([pay, job.sleep('deadline', 20).then(() => 'late')]);
      await step(job, winner === 'late' ? 'cancel order' : 'ship');
      await job.sleep('nap', 600);
    };
    await run();
    expect(ran).toEqual(['pay', 'cancel order']);
  });

  test('does not check a duration, a message or the payload again', async () => {
    const [due, Go] = [Date.now(), defineMessage('go', { schema: deployed })];
    schema = z.object({ at: z.coerce.date(), token: z.number().default(Math.random) });
    work = async (job) => {
      await job.sleep('past', due - Date.now() - 1);
      ran.push([job.payload, await job.receive(Go)]);
      await job.sleep('nap', '1d');
    };
    const id = await start('checked', { at: '2030-01-01' });
    await queue.sendTo(id, 'go', { at: '2031-01-01' });
    await reaches(id, 'scheduled');
    schema = z.never();
    await finish(id);
    expect(ran[0]).toMatchObject([
      { at: new Date('2030-01-01') },
      { payload: { at: new Date('2031-01-01') } },
    ]);
    expect(ran).toStrictEqual([ran[0], ran[0]]);
  });

  test("has the schema's default as it was before the handler ran, after many plain jobs too", async () => {
    schema = z.object({ tokens: z.array(z.number()).default(() => [Math.random()]) });
    work = () => undefined;
    await Promise.all(times(101, () => run('mostly plain', {})));
    work = (job) => (ran.push(job.payload.tokens.pop()), job.sleep('nap', '1d'));
    await finish(await start('mostly plain', {}));
    expect(ran).toEqual([expect.any(Number), ran[0]]);
  });

  test("has a schema's defaults as they were, beside the instances that it makes again", async () => {
    const Go = defineMessage('go', { schema: deployed });
    const link = z.string().transform((text) => new URL(text));
    schema = z.object({ links: z.array(link), token: z.number().default(Math.random) });
    work = async (job) => {
      const { payload } = await job.receive(Go);
      ran.push([job.payload, payload].map(({ links, token }) => [links[0].host, token]));
      await job.sleep('nap', '1d');
    };
    const id = await start('checked', { links: ['a://one'] });
    await queue.sendTo(id, 'go', { links: ['a://two'] });
    await finish(id);
    expect(ran).toEqual([['one', 'two'].map((host) => [host, expect.any(Number)]), ran[0]]);
  });

  test('gives back rich results, and errors with their class, members and cause', async () => {
    class SoldOut extends Error {
      seats = new Set([1n]);
    }
    const value = { at: new Date(1), bytes: Buffer.from('a'), map: new Map([[1n, undefined]]) };
    const errors = [
      new SoldOut('no', { cause: new RangeError('far') }),
      new NotFoundException('gone'),
      'text',
    ];
    work = async (job) => {
      const thrown = errors.map((error, n) =>
        job.step(`${n}`, () => Promise.reject(error), { errors: [SoldOut] }).catch((one) => one),
      );
      ran.push([await job.step('rich', () => value), ...(await Promise.all(thrown))]);
      await job.sleep('nap', '1d');
    };
    await finish(await start());
    const [result, soldOut, notFound, text] = ran[1] as [
      unknown,
      SoldOut,
      NotFoundException,
      string,
    ];
    expect([result, text]).toStrictEqual([value, 'text']);
    expect(soldOut).not.toBe(errors[0]);
    expect([soldOut instanceof SoldOut, soldOut.cause instanceof RangeError]).toEqual([true, true]);
    expect(soldOut).toMatchObject({
      message: 'no',
      seats: new Set([1n]),
      cause: { message: 'far' },
    });
    expect([notFound instanceof NotFoundException, notFound.getStatus()]).toEqual([true, 404]);
  });

  test('is not refused by a pipe that has become stricter, as a new job is', async () => {
    work = (job) => job.sleep('nap', '1d').then(() => job.payload);
    const id = await start('guarded', 7);
    await reaches(id, 'scheduled');
    isValid = false;
    expect(await finish(id)).toBe(7);
    await reaches(await start('guarded', 7, { maxAttempts: 1 }), 'dead');
    isValid = true;
  });

  test('changes the global Error only while it has an error whose class it lacks', async () => {
    class NoFunds extends Error {}
    const isChanged = () => Object.hasOwn(Error, Symbol.hasInstance);
    work = async (job) => {
      const error = await job.step('card', failing('card', new NoFunds())).catch((one) => one);
      await job.sleep('nap', '1d');
      ran.push(isChanged(), job.payload && error instanceof NoFunds, isChanged());
    };
    for (const isTested of [false, true]) {
      const id = await start('work', isTested);
      await reaches(id, 'scheduled');
      // As if another process had thrown it.
      await db.query(
        `update pgqueue.step set error = replace(error::text, $2, 'Unseen')::json where job_id = $1`,
        [id, 'NoFunds'],
      );
      Object.defineProperty(NoFunds, 'name', { value: 'Unseen' });
      await finish(id);
      Object.defineProperty(NoFunds, 'name', { value: 'NoFunds' });
      await until(() => !isChanged());
    }
    expect(ran).toEqual(['card', true, false, true, 'card', true, true, false]);
  });

  test('makes the children of a call that had failed', async () => {
    schema = z.never();
    work = async (job) => {
      if (job.payload) return 'made';
      const made = job.children('all', [{ queue: Checked, payload: true }]);
      return (await made.finally(() => (schema = z.any())))[0].result;
    };
    expect(await run()).toBe('made');
  });

  test('that could not give back the class of a caught error is warned of, once', async () => {
    // A class from before the keyword inherits no static member.
    function Unlisted() {}
    Object.setPrototypeOf(Unlisted.prototype, Error.prototype);
    work = (job) =>
      job.step('card', failing('card', new Unlisted())).catch(() => step(job, 'wallet'));
    await Promise.all([run(), run()]);
    expect(
      logs.filter((line) => /"work" has gone on after .* the class Unlisted/.test(line)),
    ).toHaveLength(1);
    expect(logs.filter((line) => /of the class (Error|SoldOut|NotFound)/.test(line))).toEqual([]);
  });

  test('gives each step a key of its own that outlasts its attempts', async () => {
    work = async (job) => {
      const note = ({ idempotencyKey, attempt }) => (
        ran.push(idempotencyKey),
        attempt < 2 && failing('')()
      );
      await job.step('a', note);
      await job.step('b', (_, context) => ran.push({ ...context }.idempotencyKey), {
        transaction: true,
      });
      ran.push(job.idempotencyKey);
    };
    await run();
    const [a, , again, b, own] = ran;
    expect([a === again, new Set([a, b, own]).size]).toEqual([true, 3]);
  });

  test('by hand looks again at a dead child, and at a receive that timed out', async () => {
    let isBroken = true;
    work = async (job) => {
      if (job.payload) return isBroken ? Promise.reject(new PermanentError('child')) : 'fine';
      const [child] = await job.children('all', [{ queue: 'work', payload: true }]);
      if (child.state !== 'completed') throw new PermanentError(child.id);
      return [
        child.result,
        (await job.receive('go', { timeout: 1 })) ?? failing('', new PermanentError('late'))(),
      ];
    };
    const id = await start();
    const childId = (await reaches(id, 'dead')).errors[0].message;
    isBroken = false;
    await admin.retry(childId);
    await reaches(childId, 'completed');
    await admin.retry(id);
    await shown(id, ({ errors, state }) => errors.length === 2 && state === 'dead');
    await admin.pause('work');
    await admin.retry(id);
    await queue.sendTo(id, 'go', 1);
    await admin.resume('work');
    expect(await queue.result(id)).toEqual(['fine', { name: 'go', payload: 1 }]);
  });
});

test('a workflow that runs for ever hands its key and its unread messages to the next round', async () => {
  const unique = { key: 'for ever', replace: true };
  work = async (job) => {
    if (await job.receive('stop', { timeout: job.payload < 2 ? 1 : '1d' }))
      return void ran.push(job.payload);
    if (job.payload === 1)
      await job.step('send', () => queue.sendTo({ queue: 'work', key: unique.key }, 'stop', 1));
    await job.completeWith(() => queue.enqueue('work', job.payload + 1, { unique }));
  };
  await run('work', 0, { unique });
  await until(() => ran.length);
  expect(ran).toEqual([2]);
});

describe('a catch that has rethrown', () => {
  const booking = (reply: (job) => unknown) => async (job) => {
    try {
      await job.step('book', failing('book'));
    } catch (error) {
      await reply(job);
      throw error;
    }
  };

  test('holds the job if its step is renamed and the same error comes again', async () => {
    work = booking(async (job) => {
      await step(job, 'apologize');
      work = booking((job) => step(job, 'say sorry'));
    });
    const id = await start();
    const { held } = await shown(id, ({ held, state }) => held && state === 'scheduled');
    expect(held).toMatchObject({ stored: 'apologize', called: 'say sorry' });
    work = booking((job) => step(job, 'say sorry', { renamedFrom: 'apologize' }));
    await admin.retry(id);
    await reaches(id, 'dead');
    expect(ran).toEqual(['book', 'apologize', 'book', 'book']);
  });

  test('may take another way in each attempt, which is logged', async () => {
    work = booking((job) => step(job, `alert ${job.attempt}`));
    await reaches(await start(), 'dead');
    expect(ran).toEqual(['book', 'alert 1', 'book', 'alert 2', 'book', 'alert 3']);
    expect(logs.filter((line) => /"alert 2" before the stored "alert 1"/.test(line))).toHaveLength(
      1,
    );
  });
});

describe('a deploy', () => {
  const first = async (job) => (await step(job, 'charge'), job.sleep('nap', '1d'));

  test.each([
    ['inside another', 'work', (job, inner) => job.step('outer', inner)],
    ['in a batch handler', 'batched', (_, inner) => inner()],
  ])('that renames a step %s is logged, and unchanged code is not', async (_, name, around) => {
    work = (job) =>
      around(job, async () => {
        await step(job, job.attempt < 3 ? `${name} charge` : `${name} pay`);
        if (job.attempt === 2) await step(job, `${name} receipt`);
        if (job.attempt < 3) throw new Error('again');
      });
    await run(name);
    expect(logs.filter((line) => line.includes(`before the stored "${name} `))).toEqual([
      expect.stringContaining(`starts "${name} pay"`),
    ]);
  });

  test('that renames a step holds the job, until it says so', async () => {
    work = first;
    const id = await start();
    await reaches(id, 'scheduled');
    work = async (job) => (await step(job, 'pay'), job.sleep('nap', '1d'));
    await admin.retry(id);
    const job = await shown(id, ({ held, state }) => held && state === 'scheduled');
    expect(job).toMatchObject({
      attempt: 0,
      errors: [],
      held: { stored: 'charge', called: 'pay' },
    });
    expect(
      logs.filter((line) => /is held.*"pay" before the stored "charge"/.test(line)),
    ).toHaveLength(1);
    const health = new DatabaseHealth(app.get(QueueEngine).database);
    const report = await health.judge(() => health.measure());
    expect(report.heldJobs).toEqual([{ queue: 'work', count: 1 }]);
    expect(report.findings).toContainEqual(
      expect.objectContaining({ check: 'held', level: 'warning' }),
    );

    // Its boot makes the job due, however long it has been held.
    await db.query(`update pgqueue.job set run_at = now() + '1 h' where id = $1`, [id]);
    work = async (job) => (
      await step(job, 'pay', { renamedFrom: 'charge' }),
      job.sleep('nap', '1d')
    );
    const mended = await startApp(db, {
      providers: [handler('work', (job) => work(job), options)],
    });
    await queue.result(id);
    await mended.close();
    expect([ran, (await health.measure()).heldJobs]).toEqual([['charge'], []]);
  });

  test('of a worker made in code makes its held jobs due too', async () => {
    const charging = (name, options?) => async (job) => {
      await job.step(name, () => 1, options);
      await job.sleep('nap', '1d');
    };
    let worker = await queue.work('tenant', charging('charge'));
    const { id } = await queue.enqueue('tenant', null);
    await reaches(id, 'scheduled');
    await worker.stop();
    worker = await queue.work('tenant', charging('pay'));
    await admin.retry(id);
    await shown(id, ({ held, state }) => held && state === 'scheduled');
    await worker.stop();

    await db.query(`update pgqueue.job set run_at = now() + '1 h' where id = $1`, [id]);
    // As if the last worker's own try of it were long past.
    await db.query(
      `update pgqueue.step set wake_at = now() where job_id = $1 and kind = 'note' and state = 'open'`,
      [id],
    );
    worker = await queue.work('tenant', charging('pay', { renamedFrom: 'charge' }));
    await queue.result(id);
    await worker.stop();
  });

  test.each([
    [
      'adds a step',
      async (job) => (await step(job, 'check', { added: true }), first(job)),
      ['charge', 'check'],
    ],
    ['removes one', (job) => job.sleep('nap', '1d'), ['charge']],
  ])('that %s lets the job go on, through later replays too', async (_, second, expected) => {
    work = first;
    const id = await start();
    await reaches(id, 'scheduled');
    work = async (job) => (await second(job), job.receive('go'));
    await admin.retry(id);
    await reaches(id, 'blocked');
    await queue.sendTo(id, 'go', 1);
    await queue.result(id);
    expect(ran).toEqual(expected);
  });

  test.each([
    ['before it was added', first, { renamedFrom: 'tax' }, ['charge', 'tax']],
    ['with it', undefined, { besides: ['tax'] }, ['tax', 'charge', 'vat']],
  ])('that renames an added step holds a job that began %s', async (_, begin, cure, expected) => {
    const adding = (name: string, more?: object) => async (job) => {
      await step(job, name, { added: true, ...more });
      await first(job);
      await job.receive('go');
    };
    work = begin ?? adding('tax');
    const id = await start();
    await reaches(id, 'scheduled');
    work = adding('tax');
    await admin.retry(id);
    await reaches(id, 'blocked');
    work = adding('vat');
    await queue.sendTo(id, 'go', 1);
    expect((await shown(id, ({ held }) => held)).held).toMatchObject({
      stored: 'tax',
      called: 'vat',
    });
    work = adding('vat', cure);
    await finish(id);
    expect(ran).toEqual(expected);
  });
});

test('a rename is still seen after a failure that was gone past and tried again', async () => {
  const charging = (name: string) => async (job) => {
    await job
      .step(name, ({ attempt }) => attempt === 1 && failing(name)())
      .finally(() => step(job, 'tidy'));
    await job.sleep('nap', '1d');
  };
  work = charging('charge');
  const id = await start();
  await shown(id, ({ waitingFor, state }) => waitingFor.length > 0 && state === 'scheduled');
  work = charging('pay');
  await admin.retry(id);
  await shown(id, ({ held }) => held);
  await admin.cancel(id);
  expect(ran).toEqual(['charge', 'tidy']);
});

describe('branches', () => {
  test('an attempt that fails waits for its other steps', async () => {
    work = (job) =>
      Promise.all([
        job.step('slow', () => (ran.push('slow'), delay(100))),
        job.step('quick', ({ attempt }) => attempt === 1 && failing('quick')()),
      ]).then(() => undefined);
    await run();
    expect(ran).toEqual(['slow', 'quick']);
  });

  test('a step past its timeout does not run beside its next attempt', async () => {
    const slow = async ({ attempt }) => {
      ran.push('start');
      if (attempt === 1) await delay(150);
      ran.push('end');
    };
    work = (job) => job.step('slow', slow, { timeout: 50, maxAttempts: 9, backoff: () => 0 });
    await run();
    expect(ran).toEqual(['start', 'end', 'start', 'end']);
  });

  test.each([
    ['a sleep', (job) => job.sleep('nap', 30)],
    ['a message', (job) => job.receive('go')],
    ['an async function', async (job) => void (await job.sleep('nap', 30))],
  ])(
    '%s wins against a step that is still running, which is then told to stop',
    async (_, wait) => {
      const stopped = gate();
      work = (job) =>
        Promise.race([
          job.step(
            'long',
            ({ signal }) => (ran.push('long'), once(signal, 'abort').then(stopped.open)),
          ),
          wait(job).then(() => 'waited'),
        ]);
      const id = await start();
      await until(() => ran.length);
      await queue.sendTo(id, 'go', 1);
      expect(await queue.result(id)).toBe('waited');
      await stopped;
    },
  );

  test('one that awaits something plain for longer than the run stays is not cut off', async () => {
    work = async (job) => {
      const send = () => job.step('send', () => queue.sendTo(job.id, 'go', 1));
      await Promise.all([job.receive('go'), delay(200).then(send)]);
      void job.receive('never');
      return delay(600, 'done');
    };
    expect(await run()).toBe('done');
  });

  test.each([
    ['itself', (job, round) => job.receive(`approval ${round}`, { names: ['ok'] })],
    ['in a branch', async (job, round) => job.receive(`approval ${round}`, { names: ['ok'] })],
    ['again and again', (job) => (job.approval ??= job.receive('ok'))],
  ])('a receive that is raced %s gets the message in the current round', async (_, approval) => {
    work = async (job) => {
      for (let round = 0; ; round++) {
        if (
          await Promise.race([
            approval(job, round),
            job.sleep(`wait ${round}`, round < 2 ? 5 : '1d'),
          ])
        )
          return round;
        await step(job, `remind ${round}`);
      }
    };
    const id = await start();
    await shown(id, ({ state }) => state === 'blocked' && ran.length === 2);
    await queue.sendTo(id, 'ok', 1);
    expect(await queue.result(id)).toBe(2);
  });

  test.each([
    ['an async function', async (receive) => (await receive).payload],
    ['another race', (receive, job, n) => Promise.race([receive, job.receive(`other ${n}`)])],
    ['Promise.all', (receive) => Promise.all([receive])],
  ])('a receive that has lost in %s leaves a message to the next round', async (_, wrap) => {
    work = async (job) => {
      for (const [round, wait] of [1, 5000].entries()) {
        const approval = wrap(job.receive(`approval ${round}`, { names: ['ok'] }), job, round);
        if (await Promise.race([approval, job.sleep(`wait ${round}`, wait)])) return round;
        await Promise.all([
          job.step(`remind ${round}`, () => queue.sendTo(job.id, 'ok', 1).then(() => delay(50))),
        ]);
        await job.sleep(`pause ${round}`, '1d');
      }
    };
    const id = await start();
    await shown(id, ({ waitingFor }) => waitingFor.some((wait) => wait.step === 'pause 0'));
    expect(await finish(id)).toBe(1);
  });

  test('a receive that has lost to an async function takes no message', async () => {
    work = async (job) => {
      await Promise.race([
        job.receive('first', { names: ['ok'] }),
        (async () => void (await job.sleep('wait', 1)))(),
      ]);
      await job.step('send', () => queue.sendTo(job.id, 'ok', 7));
      await job.sleep('pause', 50);
      return (await job.receive('second', { names: ['ok'], timeout: 1 }))?.payload;
    };
    expect(await run()).toBe(7);
  });

  test('Promise.all is no race: its steps are not dismissed, and a receive beside it is answered', async () => {
    work = async (job) => {
      const stop = job.receive('stop').then(() => 'stopped');
      await Promise.all([job.step('send', () => queue.sendTo(job.id, 'stop', 1))]);
      void job.sleep('nap', '1d');
      const slow = job.step('slow', () => stop.then(() => delay(50)).then(() => ran.push('slow')));
      await Promise.all([slow, Promise.reject(new Error())]).catch(() => undefined);
      return stop;
    };
    expect([await run(), ran]).toEqual(['stopped', ['slow']]);
  });

  test('a receive in an async function that has lost a race can still be awaited', async () => {
    work = async (job) => {
      const approval = (async () => (await job.receive('ok')).payload)();
      await Promise.race([approval, job.sleep('wait', 1)]);
      await job.step('remind', () => queue.sendTo(job.id, 'ok', 7));
      const won = gate();
      return Promise.race([approval, job.step('long', () => won)]).finally(won.open);
    };
    expect(await run()).toBe(7);
  });

  test('a run that only waits gives up its slot, and takes one again before it goes on', async () => {
    let [working, most] = [0, 0];
    const busy = async () => ((most = Math.max(most, ++working)), delay(3).then(() => working--));
    work = async (job) => {
      for (let n = 0; n < 3; n++)
        await job.step(`work ${n}`, busy).then(() => job.sleep(`nap ${n}`, 2));
    };
    await Promise.all(times(6, () => run('single')));
    expect(most).toBe(1);
  });

  test('attempts count from the last wait that ended', async () => {
    work = async (job) => {
      for (let n = 0; n < 8; n++) {
        await job.step(`call ${n}`, ({ attempt }) => attempt === 1 && failing('blip')());
        await job.sleep(`nap ${n}`, 1);
      }
    };
    await run('work', null, { maxAttempts: 2 });
    expect(ran).toHaveLength(8);
  });

  test('short sleeps need no replay', async () => {
    work = async (job) => {
      ran.push('run');
      for (let n = 0; n < 40; n++)
        await job.step(`step ${n}`, () => n).then(() => job.sleep(`nap ${n}`, 1));
    };
    await run();
    // A run that has gone on for long parks all the same.
    expect(ran.length).toBeLessThanOrEqual(3);
  });
});

describe('compensation', () => {
  const refund = (job, name: string) => ({
    compensate: () => ran.push([`undo ${name}`, job.payload]),
  });

  test('undoes each step with the payload that it saw', async () => {
    work = async (job) => {
      for (const name of ['a', 'b'])
        await job
          .step(name, () => 1, refund(job, name))
          .then(() => job.sleep(`after ${name}`, '1d'));
    };
    const id = await start('work', 10);
    await reaches(id, 'scheduled');
    await admin.update(id, { payload: 20 });
    await admin.retry(id);
    await shown(id, ({ state, steps }) => state === 'scheduled' && steps.length === 4);
    await admin.update(id, { payload: 500 });
    await admin.cancel(id);
    await undone(id);
    expect(ran).toEqual([
      ['undo b', 20],
      ['undo a', 10],
    ]);
  });

  test('undoes children with the payload that made them, though it changed before they ended', async () => {
    work = async (job) => {
      if (job.payload === 'child') return job.sleep('nap', '1d');
      await job.children('all', [{ queue: 'work', payload: 'child' }], refund(job, 'all'));
      throw new PermanentError('no');
    };
    const id = await start('work', 10);
    await reaches(id, 'blocked');
    await admin.update(id, { payload: 500 });
    await wake((await admin.listJobs({ parent: id })).jobs[0].id);
    await undone(id);
    expect(ran).toEqual([['undo all', 10]]);
  });

  test('undoes a step with the payload of its attempt that timed out, not of one that only threw', async () => {
    work = (job) =>
      job.step('charge', () => (job.payload === 10 ? delay(50) : failing('declined')()), {
        ...{ timeout: job.payload === 10 ? 1 : '1d', maxAttempts: 2, backoff: () => '1d' },
        ...refund(job, 'charge'),
      });
    const id = await start('work', 10);
    await reaches(id, 'scheduled');
    await admin.update(id, { payload: 500 });
    await admin.retry(id);
    await undone(id);
    expect(ran).toEqual(['declined', ['undo charge', 10]]);
  });

  test('undoes a step by the key that it had, once its renamedFrom is gone', async () => {
    const paying = (more?: object) => async (job) => {
      const compensate = (_, { idempotencyKey }) => ran.push(idempotencyKey);
      await job.step('pay', (context) => compensate(null, context), { compensate, ...more });
      await job.sleep('nap', '1d');
    };
    work = paying({ renamedFrom: 'charge' });
    const id = await start();
    await reaches(id, 'scheduled');
    work = paying();
    await admin.cancel(id);
    await undone(id);
    expect(ran).toEqual([ran[0], ran[0]]);
  });

  test("undoes a flow's deleted job with the inputs that it saw", async () => {
    work = async (job) => {
      if (job.payload) return job.payload;
      const { price } = await job.inputs();
      await job.step('charge', () => 1, { compensate: () => ran.push(price) });
      await job.sleep('nap', '1d');
    };
    const ids = await queue.enqueueFlow({
      price: { queue: 'work', payload: 10 },
      charge: { queue: 'work', payload: null, after: ['price'] },
    });
    await reaches(ids.charge, 'scheduled');
    await admin.pause('work');
    await admin.delete(ids.charge);
    await admin.delete(ids.price);
    await admin.resume('work');
    await until(() => ran.length);
    expect(ran).toEqual([10]);
  });

  test.each([
    ['returns just after its timeout', () => delay(100, 'late'), 'late'],
    ['never comes back from it', () => new Promise(() => undefined), undefined],
    ['returns what cannot be stored', () => NaN, undefined],
  ])('undoes a step that %s', async (_, charge, result) => {
    const keys = [];
    work = (job) =>
      job.step('charge', ({ idempotencyKey }) => (keys.push(idempotencyKey), charge()), {
        timeout: 20,
        compensate: (given, { idempotencyKey }) => ran.push([given, idempotencyKey]),
      });
    await undone(await start('work', null, { maxAttempts: 1 }));
    expect(ran).toEqual([[result, keys[0]]]);
  });

  test('sets the variable for the result of a step that the job went on from', async () => {
    work = async (job) => {
      const charge = await job.step('charge', () => 'ch_1', { compensate: () => ran.push(charge) });
      await job.sleep('nap', '1d');
    };
    const id = await start();
    await reaches(id, 'scheduled');
    await admin.cancel(id);
    await undone(id);
    expect(ran).toEqual(['ch_1']);
  });

  test('runs no code after the last call, and says so if that leaves a variable unset', async () => {
    work = async (job) => {
      const charge = await job.step('charge', () => 'ch_1', { compensate: () => ran.push(charge) });
      failing('ship', new PermanentError('no'))();
    };
    const job = await shown(await start(), ({ compensation }) => compensation?.state === 'dead');
    expect(JSON.stringify(job.compensation.error)).toMatch(/result from its first argument/);
    expect(ran).toEqual(['ship']);
  });

  test('does not take the half result of an aborted step for its outcome', async () => {
    const copy = ({ signal }) =>
      ran.push('copy') > 1 ? 'all' : once(signal, 'abort').then(() => 'half');
    work = (job) => job.step('copy', copy, { compensate: () => undefined });
    expect(await run('impatient')).toBe('all');
  });

  test('leaves a job alone whose step has only thrown, so that it can be retried', async () => {
    work = (job) =>
      job.step('charge', () => ran.length > 0 || failing('declined')(), refund(job, 'charge'));
    const id = await start('work', null, { maxAttempts: 1 });
    expect((await reaches(id, 'dead')).compensation).toBeNull();
    await admin.retry(id);
    expect(await queue.result(id)).toBe(true);
  });

  test('is not stopped by a guard, and has the context that the guard sets', async () => {
    work = async (job) => {
      await job.step('charge', () => 1, { compensate: () => ran.push(tenant.getStore()) });
      await job.sleep('nap', '1d');
    };
    const id = await start('guarded');
    await reaches(id, 'scheduled');
    isAllowed = false;
    await admin.cancel(id);
    await undone(id);
    expect(ran).toEqual(['acme']);
  });
});
