// Each test takes a commit back by hand, as an asynchronous commit or a failover can.
import { startProxy, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { PATIENT, retried, type Scene, scenario } from './job-scene.js';

/** A worker whose jobs each end when told to, and whose first claim takes `count` of them. */
async function claimedTogether(scene: Scene, count: number) {
  const ids = await scene.enqueueMany(count, 'hold');
  const ends = new Map<string, (result: string) => void>();
  const work = (job) =>
    job.attempt > 1 ? 'again' : new Promise((resolve) => ends.set(job.idempotencyKey, resolve));
  const worker = await startApp(scene.db, { providers: [handler('work', work)] });
  await until(() => ends.size === count, PATIENT);
  return { ids, worker, ends };
}

const SAVE = `create table saved_job as table pgqueue.job; create table saved_claim as table pgqueue.claim`;
const RESTORE = `
  delete from pgqueue.ended_job; delete from pgqueue.job; delete from pgqueue.claim;
  insert into pgqueue.job table saved_job; insert into pgqueue.claim table saved_claim`;

scenario('a job whose outcome was lost runs again when its claim closes', async (scene) => {
  const { ids, worker, ends } = await claimedTogether(scene, 2);
  const [endFirst, endSecond] = ends.values();
  await scene.db.query(SAVE);
  endFirst('first');
  await scene.ended(ids[0]);
  await scene.db.query(RESTORE);
  endSecond('second');
  expect(await scene.allEnded(ids)).toMatchObject([
    retried('again', 'JOB_LOST'),
    { state: 'completed', attempt: 1, result: 'second' },
  ]);
  await worker.close();
});

scenario('the outcome of a lost job does not end another that has its id', async (scene) => {
  const { ids, worker, ends } = await claimedTogether(scene, 1);
  await scene.db.query(`delete from pgqueue.job; delete from pgqueue.claim;
    select setval('pgqueue.job_id', ${ids[0]}, false)`);
  const reused = await scene.enqueueMany(2, 'hold');
  expect(reused[0]).toBe(ids[0]);
  await until(() => ends.size === 3, PATIENT);
  const [endLost, endReused, endOther] = ends.values();
  endLost('lost');
  endOther('other');
  await scene.ended(reused[1]);
  endReused('reused');
  expect(await scene.ended(reused[0])).toMatchObject({ result: 'reused', attempt: 1 });
  await worker.close();
});

scenario('a job whose completeWith committed completes though its process dies', async (scene) => {
  const victim = await scene.child('victim', { lease: '3s' });
  const id = await scene.enqueue('hold', { maxAttempts: 1 });
  await victim.saw('start', id);
  await scene.db.query(
    `select pgqueue.complete_owned(process_id, ticket, id, to_jsonb('"paid"'::text), null) from pgqueue.job`,
  );
  await victim.process.kill();
  expect(await scene.untilRow('select * from pgqueue.ended_job')).toMatchObject({
    state: 'completed',
    result: 'paid',
    errors: null,
  });
});

scenario('a job whose completeWith was lost before its outcome runs again', async (scene) => {
  await scene.db.query('create table payment (worker text)');
  const worker = await scene.worker('worker', { released: true });
  await scene.db.query(`
    create function forget() returns trigger language plpgsql as $$
    begin new.completion := null; return new; end $$;
    create trigger forget before update on pgqueue.job
    for each row when (new.attempt = 1) execute function forget()`);
  const id = await scene.enqueue('pay');
  expect(await scene.ended(id)).toMatchObject(retried('worker', 'JOB_LOST'));
  expect(worker.started).toEqual([id, id]);
});

/** Runs a job that charges, takes that commit back in the first attempt, and then runs `after`. */
async function loseSteps(scene: Scene, after) {
  await scene.db.query('create table payment (attempt integer)');
  const work = async (job) => {
    await charge(job);
    if (job.attempt === 1) {
      await scene.db.query('delete from pgqueue.step; delete from payment');
    }
    return after(job);
  };
  const options = { backoff: () => 0 };
  await startApp(scene.db, { providers: [handler('work', work, options)] });
  return scene.enqueue('hold');
}

const charge = (job) =>
  job.step(
    'charge',
    async (manager) => void (await manager.query('insert into payment values ($1)', [job.attempt])),
    { transaction: true },
  );

for (const [how, finish] of Object.entries({
  returning: () => 'done',
  completeWith: (job) => job.completeWith(() => 'done'),
})) {
  scenario(`a job whose transactional step was lost does not complete by ${how}`, async (scene) => {
    const id = await loseSteps(scene, finish);
    expect(await scene.ended(id)).toMatchObject(retried('done', 'JOB_LOST'));
    expect(await scene.db.query('table payment')).toEqual([{ attempt: 2 }]);
  });
}

scenario('a job whose wait was lost is not parked for ever', async (scene) => {
  const work = async (job) => {
    if (job.attempt > 1) return 'again';
    // The step keeps the run going until the wait is gone.
    const lose = () =>
      scene.untilRow(`with waits as (delete from pgqueue.wait returning name)
        delete from pgqueue.step where name in (table waits) returning name`);
    await Promise.all([job.receive('paid'), job.step('lose', lose)]);
  };
  await startApp(scene.db, { providers: [handler('work', work)] });
  const id = await scene.enqueue('hold');
  expect(await scene.ended(id)).toMatchObject(retried('again', 'JOB_LOST'));
});

scenario('a job whose children were lost makes them again', async (scene) => {
  const parent = async (job) =>
    (await job.children('parts', [{ queue: 'part', payload: 1 }]))[0].result;
  await startApp(scene.db, { providers: [handler('work', parent), handler('part', () => 'made')] });
  await scene.db.query(`
    create sequence losses;
    create function lose() returns trigger language plpgsql as $$
    begin
      if nextval('losses') = 1 then
        delete from pgqueue.job where parent_id is not null;
        delete from pgqueue.child_count; delete from pgqueue.wait; delete from pgqueue.step;
      end if;
      return null;
    end $$;
    create constraint trigger lose after insert on pgqueue.step initially deferred
    for each row when (new.child_ids is not null) execute function lose()`);
  const id = await scene.enqueue('hold');
  expect(await scene.ended(id)).toMatchObject({ state: 'completed', result: 'made' });
});

scenario('a lost step runs again although an earlier failure of it is stored', async (scene) => {
  const work = async (job) => {
    const fail = () => job.attempt > 1 || Promise.reject(new Error('once'));
    await job.step('charge', fail, { transaction: true });
    if (job.attempt === 2) await scene.db.query(`update pgqueue.step set state = 'open'`);
    return job.attempt;
  };
  const backoff = { type: 'fixed', delay: 0 } as const;
  await startApp(scene.db, { providers: [handler('work', work, { backoff })] });
  expect(await scene.ended(await scene.enqueue('hold'))).toMatchObject({ result: 3 });
});

scenario(
  'a step whose commit goes unanswered is neither told to have failed nor run again',
  async (scene) => {
    const proxy = await startProxy(scene.db.directUrl);
    await scene.db.query('create table charges (way text)');
    const work = async (job) => {
      const charge = (way) => async (manager) => {
        await manager.query('insert into charges values ($1)', [way]);
        if (job.attempt === 1 && way === 'card') void proxy.dropReply(/COMMIT/, 'cut');
      };
      const options = { transaction: true };
      await job
        .step('card', charge('card'), options)
        .catch(() => job.step('wallet', charge('wallet'), options));
    };
    const providers = [handler('work', work, { backoff: { type: 'fixed', delay: 0 } })];
    await startApp({ url: proxy.url, directUrl: proxy.url }, { providers });
    expect(await scene.ended(await scene.enqueue('hold'))).toMatchObject({
      state: 'completed',
      attempt: 2,
    });
    expect(await scene.db.query('table charges')).toEqual([{ way: 'card' }]);
  },
);

const inTransaction = (job) => job.step('next', () => 1, { transaction: true });

for (const [what, next, isolation = 'read committed'] of [
  ['step', (job) => job.step('next', () => 1)],
  ['step to undo', (job) => job.step('next', () => 1, { compensate: () => undefined })],
  ['wait', (job) => job.receive('next', { timeout: 200 })],
  ['children', (job) => job.children('next', [{ queue: 'part', payload: 1 }])],
  ['transaction', inTransaction],
  ['repeatable read transaction', inTransaction, 'repeatable read'],
  ['serializable transaction', inTransaction, 'serializable'],
] as [string, (job) => unknown, string?][]) {
  scenario(`a run stores no ${what} after a step that was lost`, async (scene) => {
    const { db } = scene;
    await db.query(`alter database ${db.name} set default_transaction_isolation = '${isolation}'`);
    const found = [];
    const work = async (job) => {
      await job.step('first', async () =>
        found.push(await db.query('select name from pgqueue.step')),
      );
      if (job.attempt === 1) await db.query('delete from pgqueue.step');
      await next(job);
    };
    const providers = [handler('work', work, { backoff: () => 0 }), handler('part', () => 1)];
    await startApp(db, { providers });
    expect(await scene.ended(await scene.enqueue('hold'))).toMatchObject({ state: 'completed' });
    expect(found).toEqual([[], []]);
  });
}

scenario('a run stores nothing after a caught failure that was lost', async (scene) => {
  const ran = [];
  const work = async (job) => {
    await job
      .step('card', () => Promise.reject(new Error(`${ran.push('card')}`)))
      .catch(() => undefined);
    await job.step('wallet', async () => {
      if (ran.push('wallet') === 2) await scene.db.query(`update pgqueue.step set state = 'open'`);
    });
    await job.step('ship', () => ran.push('ship'));
  };
  await startApp(scene.db, { providers: [handler('work', work, { backoff: () => 0 })] });
  expect(await scene.ended(await scene.enqueue('hold'))).toMatchObject({ state: 'completed' });
  expect(ran).toEqual(['card', 'wallet', 'card', 'wallet', 'ship']);
});
