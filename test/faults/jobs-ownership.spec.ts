import { setTimeout as sleep } from 'node:timers/promises';
import { QueueAdmin } from 'nestjs-pg-queue';
import { QueueEngine } from '@pg-queue/queue';
import { session, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { PATIENT, ranOnce, retried, scenario } from './job-scene.js';

const lease = '3s';
const HOUR = 3_600_000;

scenario('a job that kills its process ends dead, and its neighbours complete', async (scene) => {
  const options = { lease, handler: { maxAttempts: 4 } };
  const poison = await scene.enqueue('poison');
  const neighbours = await scene.enqueueMany(5, 'quick');
  for (let life = 1; life <= 4; life++) {
    if (life === 4) {
      await scene.untilRow(`select from pgqueue.jobs where state = 'running' having count(*) = 0`);
    }
    const worker = scene.spawn('worker', options);
    expect(await worker.process.exited).toMatchObject({ signal: 'SIGKILL' });
    // Its neighbours are done before it has used up its own attempts.
    if (life === 4) expect(worker.started).toEqual([...neighbours, poison]);
  }
  const lost = { code: 'JOB_LOST', message: expect.stringContaining('died') };
  expect(await scene.ended(poison)).toMatchObject({
    state: 'dead',
    errors: [lost, lost, lost, lost],
  });
  expect(await scene.allEnded(neighbours)).toMatchObject(
    neighbours.map(() => ({ state: 'completed', attempt: 3 })),
  );
});

scenario('a job that runs for five leases runs once', async (scene) => {
  const first = await scene.worker('first', { lease: '4s' });
  const id = await scene.enqueue('hold');
  await first.saw('start', id);
  const second = await scene.worker('second', { lease: '4s', released: true });
  await sleep(20_000);
  first.release();
  expect(await scene.ended(id)).toMatchObject(ranOnce('first'));
  expect(second.started).toEqual([]);
});

scenario('a worker that was frozen past its lease is aborted and refused', async (scene) => {
  await scene.db.query('create table payment (worker text)');
  const frozen = await scene.child('frozen', { lease });
  const ids = [await scene.enqueue('hold'), await scene.enqueue('pay')];
  await until(() => frozen.started.length === 2);
  frozen.process.freeze();
  const heir = await scene.worker('heir', { released: true });
  await scene.allEnded(ids);
  await heir.close();

  frozen.process.thaw();
  for (const id of ids) expect(await frozen.saw('abort', id)).toMatchObject({ code: 'JOB_LOST' });
  frozen.release();
  expect(await frozen.saw('refused', ids[1]!)).toMatchObject({ code: 'JOB_LOST' });
  expect(await scene.ended(await scene.enqueue('quick'))).toMatchObject(ranOnce('frozen'));
  expect(await scene.jobs(ids)).toMatchObject(ids.map(() => retried('heir', 'JOB_LOST')));
  expect(await scene.db.query('table payment')).toEqual([{ worker: 'heir' }]);
});

scenario('the database refuses a worker that has not heard of its loss', async (scene) => {
  await scene.db.query('create table payment (worker text)');
  const old = await scene.worker('old', { handler: { concurrency: 2 } });
  const ids = [await scene.enqueue('hold'), await scene.enqueue('pay')];
  await until(() => old.started.length === 2);
  // As a rescue does, but the lease stays, so that only the check of ownership stands in the way.
  await scene.db.query(`
    select pgqueue.return_jobs(process_id, array[ticket],
      jsonb_build_object(id, '{"crashed": true, "error": {"code": "JOB_LOST"}}'::jsonb))
    from pgqueue.job`);
  const heir = await scene.worker('heir');
  await until(() => heir.started.length === 2);

  old.release();
  expect(await old.saw('refused', ids[1]!)).toMatchObject({ code: 'JOB_LOST' });
  await old.close();
  expect(await scene.jobs(ids)).toMatchObject([{ state: 'running' }, { state: 'running' }]);
  heir.release();
  expect(await scene.allEnded(ids)).toMatchObject(ids.map(() => retried('heir', 'JOB_LOST')));
  expect(await scene.db.query('table payment')).toEqual([{ worker: 'heir' }]);
});

scenario('a job that finishes during its rescue stays finished', async (scene) => {
  const victim = await scene.child('victim', { lease });
  const [finished, unfinished] = (await scene.enqueueMany(2, 'hold')) as [string, string];
  await until(() => victim.started.length === 2);
  // The victim's last outcome, which the rescuer cannot see until it commits.
  const { client: outcome } = await session(scene.db.directUrl, 'begin');
  await outcome.query(
    `select pgqueue.record_outcomes(
       process_id, array[ticket], array[id], jsonb_build_object(id, '"victim"'), null, '{}')
     from pgqueue.job where id = $1`,
    [finished],
  );
  await victim.process.kill();
  const heir = await scene.worker('heir', { released: true });
  expect(await scene.ended(unfinished)).toMatchObject(retried('heir', 'JOB_LOST'));

  await outcome.query('commit');
  await scene.untilRow('select where not exists (select from pgqueue.process where lost)');
  expect(await scene.jobs([finished])).toMatchObject([ranOnce('victim')]);
  expect(heir.started).toEqual([unfinished]);
});

scenario('a crash spends no last attempt in a buffer, and none is started twice', async (scene) => {
  const victim = await scene.child('victim', { lease, handler: { concurrency: 2 } });
  // Quick jobs teach the worker to claim far ahead. Then its slots fill, and it stops at once.
  const quick = await scene.enqueueMany(300, 'quick');
  await scene.allEnded(quick);
  const { queue } = await scene.bystander();
  const job = (payload: string, maxAttempts: number) => ({ payload, maxAttempts });
  const enqueued = await queue.enqueueMany('work', [
    job('hold', 1),
    job('poison', 1),
    job('quick', 2),
    ...Array.from({ length: 20 }, () => job('quick', 1)),
  ]);
  const ids = enqueued.map(({ id }) => id);
  await victim.process.exited;

  const heir = await scene.worker('heir', { released: true });
  const [held, poison, buffered, ...last] = await scene.allEnded(ids);
  const dead = { state: 'dead', attempt: 1, errors: [{ code: 'JOB_LOST' }] };
  expect([held, poison]).toMatchObject([dead, dead]);
  expect(buffered).toMatchObject({ state: 'completed', result: 'heir' });
  expect(last).toMatchObject(Array(20).fill(ranOnce('heir')));
  expect(heir.started.sort()).toEqual(ids.slice(2).sort());
});

scenario('a handler that overruns its timeout fails, and its result is refused', async (scene) => {
  const worker = await scene.worker('slow', { handler: { timeout: 200, maxAttempts: 1 } });
  const id = await scene.enqueue('hold');
  expect(await worker.saw('abort', id)).toMatchObject({ code: 'JOB_TIMEOUT' });
  worker.release();
  expect(await scene.ended(id)).toMatchObject({
    state: 'dead',
    result: null,
    errors: [{ code: 'JOB_TIMEOUT' }],
  });
});

scenario('a job whose row stays locked holds up no other outcome', async (scene) => {
  const worker = await scene.worker('worker');
  const [locked, ...others] = (await scene.enqueueMany(5, 'hold')) as [string, ...string[]];
  await until(() => worker.started.length === 5);
  const { client: holder } = await session(scene.db.directUrl, 'begin');
  await holder.query('select from pgqueue.job where id = $1 for update', [locked]);
  worker.release();
  await scene.allEnded(others);
  await scene.ended(await scene.enqueue('quick'));
  await holder.query('commit');
  expect(await scene.ended(locked)).toMatchObject(ranOnce('worker'));
  await scene.untilRow('select where not exists (select from pgqueue.claim)');
});

scenario('an outcome that the database refuses holds up no other', async (scene) => {
  const worker = await scene.worker('worker');
  const [refused, ...others] = (await scene.enqueueMany(5, 'hold')) as [string, ...string[]];
  await until(() => worker.started.length === 5);
  await scene.db.query(`alter table pgqueue.ended_job add constraint no check (id <> ${refused})`);
  worker.release();
  expect(await scene.allEnded(others)).toMatchObject(others.map(() => ranOnce('worker')));
  await scene.ended(await scene.enqueue('quick'));
  await scene.db.query('alter table pgqueue.ended_job drop constraint no');
  expect(await scene.ended(refused)).toMatchObject({ state: 'completed', attempt: 1 });
});

scenario('an outcome is stored while other handlers hold the whole pool', async (scene) => {
  const worker = await scene.worker('worker', { typeorm: { poolSize: 1 } });
  const id = await scene.enqueue('hold');
  await worker.saw('start', id);
  await worker.dataSource.transaction(async () => {
    worker.release();
    expect(await scene.ended(id)).toMatchObject(ranOnce('worker'));
  });
});

for (const clockSkew of [HOUR, -HOUR]) {
  scenario(`a process clock that is off by ${clockSkew} ms decides nothing`, async (scene) => {
    const honest = await scene.worker('honest', { handler: { concurrency: 1 } });
    const held = await scene.enqueue('hold');
    await honest.saw('start', held);
    const skewed = await scene.child('skewed', { clockSkew, lease });
    skewed.process.send({ enqueue: { delay: '30m' } });
    skewed.process.send({ enqueue: { delay: '7s' } });
    await until(() => skewed.all('end').length === 1, PATIENT);

    const [ran] = await scene.db.query(
      `select
         run_at - created_at = '7s' as delayed, started_at >= run_at as waited,
         created_at between now() - interval '5 min' and now() as dated
       from pgqueue.jobs where id = $1`,
      skewed.started,
    );
    expect(ran).toEqual({ delayed: true, waited: true, dated: true });
    honest.release();
    expect(await scene.ended(held)).toMatchObject(ranOnce('honest'));
    expect(await scene.db.query(`select from pgqueue.jobs where state = 'scheduled'`)).toEqual([
      {},
    ]);
  });
}

scenario("a forward jump of the database's clock takes no live worker's jobs", async (scene) => {
  const worker = await scene.worker('worker', { lease: '5s' });
  const id = await scene.enqueue('hold');
  await worker.saw('start', id);
  // It renews five times as often, so it is nearly always the first to see the jump.
  await scene.worker('judge', { lease: '1s', workers: false });
  for (let jumps = 0; jumps < 2; jumps++) {
    await sleep(6000);
    await scene.db.query(`update pgqueue.process set renewed_at = renewed_at - interval '1 hour'`);
  }
  await sleep(2000);
  worker.release();
  expect(await scene.ended(id)).toMatchObject(ranOnce('worker'));
});

scenario('a job that is cancelled while its batch gathers ends at once', async (scene) => {
  const batches: string[][] = [];
  const collect = (jobs: { id: string }[]) => void batches.push(jobs.map(({ id }) => id));
  const providers = [handler('batched', collect, { batch: { size: 3, wait: '1h' } })];
  const { app, queue } = await scene.worker('worker', { providers });
  const enqueue = async () => (await queue.enqueue('batched', null)).id;
  const [first, cancelled] = [await enqueue(), await enqueue()];
  await scene.untilRow(`select from pgqueue.jobs where state = 'running' having count(*) = 2`);
  await app.get(QueueAdmin).cancel(cancelled);
  await scene.untilRow(`select from pgqueue.ended_job where state = 'cancelled'`);
  const rest = [await enqueue(), await enqueue()];
  await until(() => batches.length > 0);
  expect(batches).toEqual([[first, ...rest]]);
});

scenario('a workflow whose journal loads after the lease has run out waits', async ({ db }) => {
  const isSafe = () => app.get(QueueEngine).lease.term?.isSafeAt(performance.now());
  const starts = [];
  const work = async (job) => {
    starts.push(isSafe());
    await job.step('one', () => 1);
  };
  const providers = [handler('loading', work)];
  const { app, queue } = await startApp(db, { lease, providers });
  const loads = await session(db.directUrl, 'begin; lock table pgqueue.step');
  // The journals of so many do not come with their claim.
  const jobs = await db.query(`
    begin; select pgqueue.enqueue('loading', '0') from generate_series(1, 3);
    update pgqueue.job set has_steps = true; commit; select id from pgqueue.job`);
  const loading = `select from pg_stat_activity
    where datname = current_database() and state = 'active' and query like '%"pgqueue".load_' || 'steps%'`;
  await until(async () => (await db.query(loading)).length > 0);
  const renewals = await session(db.directUrl, 'begin; select from pgqueue.process for update');
  await until(() => !isSafe());
  await loads.end();
  await until(async () => (await db.query(loading)).length === 0);
  await renewals.end();
  await Promise.all(jobs.map(({ id }) => queue.result(id)));
  expect(new Set(starts)).toEqual(new Set([true]));
  await app.close();
});
