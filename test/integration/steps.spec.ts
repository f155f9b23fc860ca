import { QueueAdmin } from 'nestjs-pg-queue';
import { gate, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { countCalls, jobsHarness, refusal } from './jobs-harness.js';

const { db, start, jobs, job: jobRow, reaches } = await jobsHarness();
const AT_ONCE = { backoff: () => 0, maxAttempts: 3 };

describe('step', () => {
  test('runs once, and the first run sees the same value as a retry', async () => {
    const values = [undefined, null, '\0\ud83d', { at: new Date(0), gone: undefined }];
    const [ran, seen] = [[], []];
    const work = async (job) => {
      const results = values.map((value, n) => job.step(`'${n}`, () => (ran.push(n), value)));
      seen.push(await Promise.all(results));
      if (job.attempt === 1) throw new Error('again');
    };
    await (await start({ providers: [handler('once', work, AT_ONCE)] })).run('once');
    expect(seen).toStrictEqual([values, values]);
    expect(ran).toEqual([0, 1, 2, 3]);
  });

  test('with a transaction commits exactly once, through failures inside and after it', async () => {
    await db.query('create table charges (attempt integer)');
    const work = async (job) => {
      const charge = async (manager) => {
        await manager.query('insert into charges values ($1)', [job.attempt]);
        if (job.attempt === 1) throw new Error('inside');
        return job.attempt;
      };
      const charged = await job.step('charge', charge, { transaction: true });
      if (job.attempt === 2) throw new Error('after');
      return [charged, job.attempt];
    };
    const app = await start({ providers: [handler('charge', work, AT_ONCE)] });
    expect(await app.run('charge')).toEqual([2, 3]);
    expect(await db.query('table charges')).toEqual([{ attempt: 2 }]);
  });

  test('that failed may be tried again in the same run', async () => {
    const work = (job) =>
      job
        .step('call', () => Promise.reject(new Error('busy')))
        .catch(() => job.step('call', () => 'ok'));
    const app = await start({ providers: [handler('again', work, { maxAttempts: 1 })] });
    expect(await app.run('again')).toBe('ok');
  });

  test("survives the job's death, for a retry by hand", async () => {
    const ran = [];
    const work = async (job) => {
      await job.step('first', () => ran.push('first'));
      await job.step('second', () => ran.push('second') > 2 || Promise.reject(new Error('down')));
    };
    const { app, queue } = await start({
      providers: [handler('revived', work, { maxAttempts: 1, keepFor: 0 })],
    });
    const { id } = await queue.enqueue('revived', null);
    await reaches(id, 'dead');
    await app.get(QueueAdmin).retry(id);
    await until(async () => !(await jobRow(id)));
    expect(ran).toEqual(['first', 'second', 'second']);
    expect(await db.query('select from pgqueue.step where job_id = $1', [id])).toEqual([]);
  });

  test.each([
    ['many small ones in one statement', 200, 1, (reads) => expect(reads).toBe(0)],
    ['large ones in several', 5, 2 ** 21, (reads) => expect(reads).toBeGreaterThan(0)],
  ])('replays %s', async (name, count, size, check) => {
    let ran = 0;
    const work = async (job) => {
      let total = 0;
      for (let n = 0; n < count; n++) {
        total += (await job.step(`part ${n}`, () => (ran++, 'x'.repeat(size)))).length;
      }
      if (job.attempt === 1) throw new Error('again');
      return job.step('total', () => total);
    };
    const app = await start({ providers: [handler(name, work, AT_ONCE)] });
    const [together, byName] = [countCalls('load_steps_of'), countCalls('load_steps')];
    // The first of them come with the claim.
    expect([await app.run(name), ran, together()]).toEqual([count * size, count, 0]);
    check(byName());
  });

  test('refuses bad arguments by name', async () => {
    const work = async (job) => {
      await job.step('used', () => 1);
      const calls = [
        job.step('used', () => 2),
        job.sleep('used', 1),
        job.step('', () => 1),
        job.step('a', 5),
        job.step('a', () => 1, { transacton: true }),
        job.sleep('a', 'a while'),
      ];
      return (await Promise.allSettled(calls)).map(({ reason }) => reason.message);
    };
    const app = await start({ providers: [handler('arguments', work, { maxAttempts: 1 })] });
    expect(await app.run('arguments')).toEqual(
      [
        /"used" is used twice/,
        /"used" is used twice/,
        /step name/,
        /a function/,
        /mean "transaction"/,
        /job.sleep/,
      ].map((message) => expect.stringMatching(message)),
    );
  });

  test('with a result past the limit writes nothing, and is not repeated', async () => {
    const large = (manager) =>
      manager.query('create table unwanted ()').then(() => 'x'.repeat(100));
    const app = await start({
      maxPayloadBytes: 100,
      providers: [handler('limit', (job) => job.step('report', large, { transaction: true }))],
    });
    await expect(app.run('limit')).rejects.toMatchObject(
      refusal('JOB_DEAD', /step "report".*100 bytes/),
    );
    expect(await db.query(`select to_regclass('unwanted') as found`)).toEqual([{ found: null }]);
    expect(await jobs('limit')).toMatchObject([{ attempt: 1 }]);
  });
});

describe('sleep', () => {
  test('uses no attempt, is no error for around, and goes on in another app', async () => {
    const [ran, reported] = [[], []];
    const work = (pod) =>
      handler(
        'nap',
        async (job) => {
          await job.step('before', () => ran.push(`before on ${pod}`));
          if (pod === 'a') void first.queue.drain();
          await job.sleep('one', 150);
          await job.sleep('two', 150);
          await job.step('after', () => ran.push(`after on ${pod}`));
        },
        { maxAttempts: 1 },
      );
    const around = (_, next) => next().catch((error) => reported.push(error));
    const first = await start({ around, providers: [work('a')] });
    const { id } = await first.queue.enqueue('nap', null);
    await until(() => ran.length);
    await start({ around, providers: [work('b')] });
    const row = await reaches(id, 'completed');
    expect([ran, reported, row.attempt, row.errors]).toEqual([
      ['before on a', 'after on b'],
      [],
      1,
      [],
    ]);
    expect(row.started_at - row.created_at).toBeGreaterThanOrEqual(300);
  });

  test('holds no slot, and keeps its end when the job is woken early', async () => {
    let runs = 0;
    const work = (job) => (job.payload ? (runs++, job.sleep('long', '1d')) : 'next');
    const { app, queue, run } = await start({
      providers: [handler('slot', work, { concurrency: 1 })],
    });
    const { id } = await queue.enqueue('slot', true);
    await reaches(id, 'scheduled');
    const end = () => db.query('select wake_at from pgqueue.step where job_id = $1', [id]);
    const before = await end();
    expect(await run('slot', false)).toBe('next');
    await app.get(QueueAdmin).update(id, { delay: 0 });
    await until(() => runs === 2);
    await reaches(id, 'scheduled');
    expect(await end()).toEqual(before);
  });

  test('runs no catch or finally, and a branch that goes on later does so in a new run', async () => {
    const [ran, asleep] = [[], gate()];
    let runs = 0;
    const work = (job) => {
      const run = ++runs;
      const note = (what) => () => void ran.push([what, run]);
      return Promise.all([
        job.sleep('long', '1d').catch(note('catch')).finally(note('finally')),
        asleep.then(() => job.step('a', note('step'))).then(() => job.completeWith(note('end'))),
      ]);
    };
    const { queue } = await start({ providers: [handler('caught', work)] });
    const { id } = await queue.enqueue('caught', null);
    await reaches(id, 'scheduled');
    asleep.open();
    await reaches(id, 'completed');
    expect(ran).toEqual([
      ['step', 2],
      ['end', 2],
    ]);
  });

  test('inside a step ends the run too', async () => {
    let runs = 0;
    const work = (job) =>
      job.step('outer', () => (runs++, job.sleep('inner', 200).then(() => runs)));
    const app = await start({ providers: [handler('nested', work)] });
    expect(await app.run('nested')).toBe(2);
  });

  test('is refused in a batch handler', async () => {
    const work = ([job]) => job.sleep('nap', '1d');
    const options = { batch: { size: 2 }, maxAttempts: 1 };
    const app = await start({ providers: [handler('batched', work, options)] });
    await expect(app.run('batched')).rejects.toThrow(/job.snooze/);
  });

  test('lets a step beside it finish, rather than run it twice', async () => {
    let runs = 0;
    const work = async (job) => {
      const sleeping = job.sleep('short', 1);
      const slow = async () => {
        const run = ++runs;
        await sleeping;
        return run;
      };
      return (await Promise.all([job.step('slow', slow), sleeping]))[0];
    };
    const app = await start({ providers: [handler('beside', work)] });
    expect(await app.run('beside')).toBe(1);
    expect(runs).toBe(1);
  });
});
