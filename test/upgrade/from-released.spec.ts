import { jest } from '@jest/globals';
import { type Job, QueueAdmin, ScheduleService } from 'nestjs-pg-queue';
import { migrate, migrationScript, migrationSteps } from '@pg-queue/queue';
import { connect, insertJobs, migratedDatabase } from '../integration/maintenance-harness.js';
import { createDatabase, psql, session, until } from '../support/index.js';
import { handler, jobReaches, startApp } from '../support/nest-app.js';
import { describeSchema } from './catalog.js';
import { killPods, LATEST_RELEASE, type Load, RELEASES, startReleasedPod } from './released.js';

const echo = handler('echo', (job: Job) => job.payload);
const fresh = await describeSchema(await migratedDatabase());

// Each test starts pods and runs a whole upgrade, which takes long on a busy machine.
jest.setTimeout(180_000);
// A pod that a failed test left under load would slow all the rest.
afterEach(killPods);

const statesOf = async (db, ids: string[]) =>
  db.query(
    'select state, attempt, count(*)::int from pgqueue.jobs where id = any ($1) group by 1, 2',
    [ids],
  );

describe.each(RELEASES)('from format $format', (release) => {
  test('everything that the release stored opens whole and goes on', async () => {
    const db = await createDatabase();
    const old = await startReleasedPod(release, db);
    const put = async (...args) => (await old.call('queue.enqueue', ...args)).id;
    const payload = { text: 'na\u00efve \u0000', list: [1, null] };
    const done = await put('echo', payload);
    const dead = await put('doomed', 1);
    const sleeping = await put('trial', 1);
    const flow = await old.call('queue.enqueueFlow', {
      first: { queue: 'echo', payload: 'old result' },
      last: { queue: 'join', payload: null, after: ['first'] },
    });
    const waiting = await put('later', payload, { priority: 3, meta: { a: 'b' }, maxAttempts: 4 });
    const delayed = await put('later', 1, { delay: '1h', group: 'tenant' });
    const unique = await put('later', 1, { delay: '1h', unique: 'key' });
    const debounced = await put('later', 1, { debounce: { key: 'key', wait: '1h' } });
    const throttled = await put('later', 1, { throttle: { key: 'key', window: '1h' } });
    const ordered = [];
    for (const place of [1, 2, 3])
      ordered.push(await put('ordered', place, { orderingKey: 'key' }));
    await old.call('admin.pause', 'paused');
    await old.call('admin.pause', 'later', { group: 'halted' });
    const paused = [await put('paused', 1), await put('later', 1, { group: 'halted' })];
    await old.call('admin.setLimits', 'limited', { rateLimit: { max: 1, per: '1h' } });
    const limited = [await put('limited', 1), await put('limited', 2), await put('limited', 3)];
    await db.query(`select pgqueue.complete_job(receipt) from pgqueue.read_jobs('limited')`);
    const read = await put('read', 1);
    const [{ receipt }] = await db.query(`select receipt from pgqueue.read_jobs('read', '1h')`);
    await old.call('schedules.upsert', 'tick', { queue: 'tick', cron: '* * * * * *', payload: 7 });
    for (const id of [done, flow.first]) await old.call('queue.result', id);
    await until(async () => (await old.call('admin.getJob', dead)).state === 'dead');
    await until(async () => (await db.query('table pgqueue.step')).length === 2);
    const policy = await old.call('admin.getPolicy', 'limited');
    await old.close();
    const crashed = await startReleasedPod(release, db, { lease: '2s' });
    const cutOff = (await crashed.call('queue.enqueue', 'held', {})).id;
    await crashed.message(`holding ${cutOff}`);
    const abandoned = (await crashed.call('queue.enqueue', 'held', {})).id;
    await crashed.message(`holding ${abandoned}`);
    await crashed.kill();
    // After a lost commit, the first release could delete the claim of a job that was still running.
    if (release.format === 1)
      await db.query('delete from pgqueue.claim where $1 = any (job_ids)', [abandoned]);

    const columns = `id, queue, payload::text, priority, "group", attempt, max_attempts, created_at,
    run_at, result::text, errors, meta, ordering_key, flow_id`;
    const jobs = `select ${columns} from pgqueue.jobs order by id`;
    const before = await db.query(jobs);
    expect(await migrate(connect(db.url).database)).toBe(true);
    expect(await db.query(jobs)).toEqual(before);
    expect(await describeSchema(db)).toEqual(fresh);

    const order = [];
    const ticks = [];
    const { app, queue } = await startApp(db, {
      migrate: false,
      providers: [
        ...['later', 'paused', 'limited', 'doomed', 'held'].map((name) =>
          handler(name, (job: Job) => job.payload),
        ),
        handler('join', (job: Job) => job.inputs()),
        handler('ordered', (job: Job) => void order.push(job.payload)),
        handler('tick', (job: Job) => void ticks.push(job.payload)),
        handler('trial', async (job: Job) => {
          const step = await job.step('start', () => 'run again');
          await job.sleep('period', '1h');
          return step;
        }),
      ],
    });
    const admin = app.get(QueueAdmin);
    const stateOf = async (id) => (await admin.getJob(id)).state;

    expect(await queue.result(done)).toEqual(payload);
    expect(await queue.result(waiting)).toEqual(payload);
    expect(await queue.result(flow.last)).toEqual({ first: 'old result' });
    expect(await queue.result(cutOff)).toEqual({});
    expect(await queue.result(abandoned)).toEqual({});
    await queue.result(ordered[2]);
    expect(order).toEqual([1, 2, 3]);

    const again = (options) => queue.enqueue('later', 2, options);
    expect(await again({ unique: 'key' })).toEqual({ id: unique, duplicate: true });
    expect((await again({ debounce: { key: 'key', wait: '1h' } })).id).toBe(debounced);
    expect((await again({ throttle: { key: 'key', window: '1h' } })).id).toBe(throttled);

    await db.query(`select pgqueue.complete_job($1, '5')`, [receipt]);
    expect(await queue.result(read)).toBe(5);

    await expect(queue.result(dead)).rejects.toMatchObject({ code: 'JOB_DEAD' });
    await admin.retry(dead);
    expect(await queue.result(dead)).toBe(1);

    // The hour of its sleep passes.
    await db.query(`update pgqueue.step set wake_at = now() where wake_at is not null;
    update pgqueue.job set run_at = now() where id = ${sleeping}`);
    await admin.retry(sleeping);
    expect(await queue.result(sleeping)).toBe('old step');

    const [{ now }] = await db.query('select now()');
    const newTicks = `select from pgqueue.jobs where queue = 'tick' and created_at > $1 and state = 'completed'`;
    await until(async () => (await db.query(newTicks, [now])).length > 0);
    expect(new Set(ticks)).toEqual(new Set([7]));
    await app.get(ScheduleService).remove('tick');

    expect((await admin.getPolicy('limited')).overrides).toEqual(policy.overrides);
    expect(await statesOf(db, [...paused, ...limited.slice(1)])).toMatchObject([{ attempt: 0 }]);
    expect(await stateOf(delayed)).toBe('scheduled');
    await admin.resume('paused');
    await admin.resume('later', { group: 'halted' });
    await admin.resetLimits('limited');
    for (const id of [...paused, ...limited]) await jobReaches(admin, id, 'completed');
  });

  test('jobs that the release stored are found by their keys', async () => {
    const db = await createDatabase();
    const old = await startReleasedPod(release, db);
    const ids = {};
    for (const queue of ['later', 'echo', 'doomed', 'held']) {
      ids[queue] = (await old.call('queue.enqueue', queue, {}, { unique: 'c1' })).id;
    }
    // A job that is cancelled while it runs is stored with its key in another form.
    await old.message(`holding ${ids['held']}`);
    await old.call('admin.cancel', ids['held']);
    await old.call('held.release');
    await until(async () => (await db.query('table pgqueue.ended_job')).length === 3);
    await old.close();

    const admin = (await startApp(db)).app.get(QueueAdmin);
    for (const [queue, id] of Object.entries(ids)) {
      expect(await admin.getJob({ queue, key: 'c1' })).toMatchObject({ id, key: 'c1', tags: [] });
    }
  });

  test('text of the release that looks encoded stays text under a codec', async () => {
    const db = await createDatabase();
    const old = await startReleasedPod(release, db);
    const codec = { encode: (text) => `<${text}`, decode: (text) => text.slice(1) };
    const text = `pg-queue:encoded:\x1f${codec.encode('"another value"')}`;
    const done = (await old.call('queue.enqueue', 'echo', text)).id;
    const waiting = (await old.call('queue.enqueue', 'later', text)).id;
    await old.call('queue.result', done);
    await old.close();

    const providers = [handler('later', (job: Job) => job.payload)];
    const { app, queue } = await startApp(db, { codec, providers });
    for (const id of [done, waiting]) {
      expect(await queue.result(id)).toBe(text);
      expect(await app.get(QueueAdmin).getJob(id)).toMatchObject({ payload: text, result: text });
    }
  });

  test('in a rollout under load, old pods enqueue, finish their jobs and restart', async () => {
    const db = await createDatabase();
    const old = await startReleasedPod(release, db, { handlers: { quiet: () => 1 } });
    const held = [];
    for (const inTransaction of [false, true]) {
      held.push((await old.call('queue.enqueue', 'held', { inTransaction })).id);
      await old.message(`holding ${held.at(-1)}`);
    }
    await db.query(insertJobs(20_000));
    await old.call('load.start');
    await old.call('load.once');

    const boot = () => startApp(db, { workers: false });
    const [{ queue }] = await Promise.all([boot(), boot(), boot()]);
    await old.call('held.release');
    expect(await Promise.all(held.map((id) => queue.result(id)))).toEqual(['old', 'old']);

    // With no new worker yet, the old one either runs a job or says why it does not. It logs only a
    // queue's first failure, which in a busy one may be that of a claim cut off by the upgrade.
    const { id } = await old.call('queue.enqueue', 'quiet', 1);
    await old.until(
      async () =>
        /does not fit this version/.test(old.output) ||
        (await statesOf(db, [id]))[0].state === 'completed',
    );

    await startApp(db, { providers: [echo, handler('quiet', () => 1)] });
    const restarted = await startReleasedPod(release, db);
    const loads = [await restarted.call<Load>('load.once'), await old.call<Load>('load.stop')];
    expect(loads.flatMap(({ errors }) => errors)).toEqual([]);
    const ids = [id, ...held, ...loads.flatMap((load) => load.ids)];
    await until(async () => (await statesOf(db, ids)).every(({ state }) => state === 'completed'));
    expect(await statesOf(db, ids)).toEqual([
      { state: 'completed', attempt: 1, count: ids.length },
    ]);
    expect(await describeSchema(db)).toEqual(fresh);
    await Promise.all([old.close(), restarted.close()]);
  });
});

// Each release's own tests held this for the migration before it.
describe('while the latest release runs', () => {
  const release = LATEST_RELEASE;

  test('the release works on after each step, and a boot finishes from there', async () => {
    const db = await createDatabase();
    const old = await startReleasedPod(release, db);
    for (const step of migrationSteps('pgqueue').slice(0, -1)) {
      const before = await describeSchema(db);
      await db.query(step);
      if (String(await describeSchema(db)) === String(before)) continue;
      const { ids, errors } = await old.call<Load>('load.once');
      expect(errors).toEqual([]);
      for (const id of ids.slice(-6)) expect(await old.call('queue.result', id)).toBe(0);
    }
    await old.close();
    await (await startReleasedPod(release, db)).close();
    expect(old.output).toBe('');
    await expect(startApp(db, { migrate: false })).rejects.toThrow(
      `is at revision ${release.format}`,
    );
    await startApp(db);
    expect(await describeSchema(db)).toEqual(fresh);
  });

  test('an enqueue that is inside the old functions as they are replaced succeeds', async () => {
    const db = await createDatabase();
    const old = await startReleasedPod(release, db, { workers: false });
    const { client } = await session(db.directUrl, 'begin; lock table pgqueue.job');
    await old.call('load.start');
    const blocked = `select from pg_stat_activity
    where datname = current_database() and wait_event_type = 'Lock' and query like '%enqueue%'`;
    await until(async () => (await db.query(blocked)).length >= 2);
    await client.query(`${migrationScript('pgqueue')}; commit`);
    expect((await old.call<Load>('load.stop')).errors).toEqual([]);
    await old.close();
  });

  test('an upgrade that waits for a table lets enqueues pass', async () => {
    const db = await createDatabase();
    const old = await startReleasedPod(release, db, { workers: false });
    const reader = await session(
      db.directUrl,
      'begin; select from pgqueue.job, pgqueue.maintainer',
    );
    const upgrade = migrate(connect(db.url).database);
    const waits = `select from pg_locks where not granted and mode = 'AccessExclusiveLock'
    and database = (select oid from pg_database where datname = current_database())`;
    await until(async () => (await db.query(waits)).length > 0);
    expect((await old.call<Load>('load.once')).errors).toEqual([]);
    await reader.end();
    expect(await upgrade).toBe(true);
    await old.close();
  });
});

// It goes through every migration.
describe('a database of the oldest release', () => {
  const [release] = RELEASES;
  const released = async (options = {}) => {
    const db = await createDatabase();
    await (await startReleasedPod(release, db, options)).close();
    return db;
  };

  test.each([
    ['that publishes all its tables', 'create publication everything for all tables'],
    [
      'with no rows, as from a dump of the schema',
      'truncate pgqueue.installed, pgqueue.maintainer',
    ],
  ])('%s upgrades', async (_, sql) => {
    const db = await released();
    await db.query(sql);
    const { queue } = await startApp(db, { providers: [echo] });
    expect(await queue.result((await queue.enqueue('echo', 1)).id)).toBe(1);
    expect(await describeSchema(db)).toEqual(fresh);
  });

  test.each([
    ['script', migrationScript('pgqueue')],
    ['steps', migrationSteps('pgqueue').join('\n')],
  ])('upgrades by the printed %s in psql', async (_, sql) => {
    const db = await released();
    await db.query(insertJobs(20_000));
    await psql(db.directUrl, sql + sql);
    expect(await describeSchema(db)).toEqual(fresh);
    expect(await migrate(connect(db.url).database)).toBe(false);
  });

  test("in the schema public keeps the user's own objects", async () => {
    const db = await released({ schema: 'public' });
    await db.query(`
      create function claim_jobs(mine date) returns text language sql as $$ select 'mine' $$;
      create view backlog as select queue, ready, (select count(*) from jobs) from queue_stats;
      create table orders (id int);
      create function on_order() returns trigger language plpgsql
        as $$ begin perform enqueue('echo', to_json(new.id)); return null; end $$;
      create trigger on_order after insert on orders for each row execute function on_order();
      create function send() returns bigint begin atomic select enqueue('echo', '2'::json); end`);
    await (await startApp(db, { schema: 'public' })).close();
    await db.query('insert into orders values (1); select send()');
    expect(
      await db.query('select ready::int, claim_jobs(current_date) from backlog where ready > 0'),
    ).toEqual([{ ready: 2, claim_jobs: 'mine' }]);
  });
});
