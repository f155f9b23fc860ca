import {
  type Job,
  type JobDetails,
  OnJobDead,
  PermanentError,
  QueueAdmin,
  ScheduleService,
} from 'nestjs-pg-queue';
import { gate, session, times, until } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness, refusal } from './jobs-harness.js';

const { db, start, job, jobs, reaches } = await jobsHarness();

const die = () => Promise.reject(new PermanentError('no good'));
const count = async (from: string) => (await db.query(`select from pgqueue.${from}`)).length;

function deathListener(queue: string, heard: JobDetails[]) {
  class Listener {
    @OnJobDead(queue)
    hear({ payload }: Job<JobDetails>) {
      heard.push(payload);
    }
  }
  return Listener;
}

test("changes commit and roll back with the caller's transaction", async () => {
  const { app, queue, dataSource } = await start();
  const [admin, schedules] = [app.get(QueueAdmin), app.get(ScheduleService)];
  const named = (key: string) => ({ queue: 'joined', key });
  for (const key of ['update', 'cancel', 'retry', 'delete']) {
    await queue.enqueue('joined', 'old', { unique: key, delay: '1d' });
  }
  const yearly = { queue: 'joined', cron: '0 0 1 1 *' };
  await schedules.upsert('old', yearly);
  const change = async (manager) => {
    await queue.enqueue('joined', 'own', { unique: 'own', manager });
    await admin.cancel(named('own'), { manager });
    await admin.update(named('update'), { payload: 'new' }, { manager });
    await admin.cancel(named('cancel'), { manager });
    await expect(admin.update(named('cancel'), { delay: 0, manager })).rejects.toMatchObject(
      refusal('INVALID_STATE'),
    );
    await admin.retry(named('retry'), { manager });
    await admin.delete(named('delete'), { manager });
    await schedules.remove('old', { manager });
    await schedules.upsert('new', yearly, { manager });
  };
  const all = async () => [
    ...(await jobs('joined')).map(({ state, payload }) => `${state} ${payload}`),
    ...(await schedules.list()).map(({ name }) => name),
  ];

  const before = await all();
  await expect(dataSource.transaction((manager) => change(manager).then(die))).rejects.toThrow(
    'no good',
  );
  expect(await all()).toEqual(before);
  await dataSource.transaction(change);
  expect(await all()).toEqual([
    'scheduled new',
    'cancelled old',
    'ready old',
    'cancelled own',
    'new',
  ]);
});

test('a change joins the ambient transaction', async () => {
  const { app, queue, run } = await start({
    providers: [
      handler('ambient', (one: Job<string>) =>
        one.completeWith(() => admin.cancel(one.payload).then(die)),
      ),
    ],
  });
  const admin = app.get(QueueAdmin);
  const { id } = await queue.enqueue('untouched', 1);
  await expect(run('ambient', id)).rejects.toMatchObject(refusal('JOB_DEAD', /no good/));
  expect(await job(id)).toMatchObject({ state: 'ready' });
});

test('SQL callers replace, hold and tag', async () => {
  await start();
  const enqueue = (payload: number, options: object) =>
    db.query(`select pgqueue.enqueue('sql', $1::json, $2::json) as id`, [payload, options]);
  const first = await enqueue(1, { unique: { key: 'k', for: '1h' } });
  expect(
    await enqueue(2, { unique: { key: 'k', replace: true, for: '1h' }, tags: ['b', 'a', 'b'] }),
  ).toEqual(first);
  expect(await db.query(`select payload, key, tags from pgqueue.jobs where queue = 'sql'`)).toEqual(
    [{ payload: 2, key: 'k', tags: ['b', 'a'] }],
  );
  await expect(enqueue(3, { tags: times(21, String) })).rejects.toThrow(
    'enqueue.tags must be a list of at most 20',
  );
  await expect(enqueue(3, { tags: ['a', 1] })).rejects.toThrow('enqueue.tags[1] must be text');
  await expect(enqueue(3, { unique: { key: 'k', replace: 1 } })).rejects.toThrow(
    'enqueue.unique.replace must be true or false',
  );
});

test('a SQL caller with a plain key finds it held, or waits for its last job to be undone', async () => {
  const undoing = gate();
  const { app, queue } = await start({
    providers: [
      handler('held', () => undefined),
      handler('undone', async (one: Job) => {
        await one.step('seat', () => 1, { compensate: () => undoing });
        await die();
      }),
    ],
  });
  const enqueueBySql = async (name: string) =>
    (await db.query(`select pgqueue.enqueue($1, '2', '{"unique": "k"}')::text as id`, [name]))[0]
      .id;

  const held = await queue.enqueue('held', 1, { unique: { key: 'k', for: '1h' } });
  await reaches(held.id, 'completed');
  expect(await enqueueBySql('held')).toBe(held.id);

  await reaches((await queue.enqueue('undone', 1, { unique: 'k' })).id, 'dead');
  const next = await app.get(QueueAdmin).getJob(await enqueueBySql('undone'));
  undoing.open();
  expect(next).toMatchObject({ state: 'blocked', blockedBy: [{ reason: 'unique' }] });
});

test('a held key is never taken twice, although its job ends amid the calls', async () => {
  const { queue } = await start({ providers: [handler('webhook', () => undefined)] });
  const options = { unique: { key: 'event', for: '1h' }, keepFor: 0 } as const;
  const old = await session(db.directUrl, 'begin isolation level repeatable read; select 1');
  const { id } = await queue.enqueue('webhook', 1, options);
  await until(async () => !(await job(id)));
  const late = old.client.query(`select pgqueue.enqueue('webhook', '2', $1::json)`, [options]);
  await expect(late).rejects.toMatchObject({ code: '40001' });
  await old.end();
  expect(await queue.enqueue('webhook', 3, options)).toEqual({ id, duplicate: true });
});

test('a job that was cancelled while it runs is found by its key', async () => {
  const release = gate();
  const { app, queue } = await start({ providers: [handler('stubborn', () => release)] });
  const named = { queue: 'stubborn', key: 'k' };
  const { id } = await queue.enqueue('stubborn', 1, { unique: 'k' });
  await reaches(id, 'running');
  await app.get(QueueAdmin).cancel(named);
  expect(await app.get(QueueAdmin).getJob(named)).toMatchObject({
    id,
    state: 'cancelled',
    endedAt: null,
  });
  release.open();
});

test("a death is reported by a process with no such method, while the method's service is down", async () => {
  const heard: JobDetails[] = [];
  await (await start({ providers: [deathListener('doomed', heard)], workers: false })).close();
  const worker = await start({ providers: [handler('doomed', die)] });
  await expect(worker.run('doomed', 'failed')).rejects.toMatchObject(refusal('JOB_DEAD'));
  await worker.close();

  // A process takes a job's last attempt, and is rescued.
  await db.query(`
    select pgqueue.enqueue('doomed', '"crashed"', '{"maxAttempts": 1}');
    do $$ declare v_process integer := pgqueue.register_process(1000, 1000, '{}', '[]'); begin
      with taken as (
        update pgqueue.job set process_id = v_process, ticket = 1, attempt = 1 where queue = 'doomed' returning id
      )
      insert into pgqueue.claim (process_id, ticket, queue, job_ids) select v_process, 1, 'doomed', array[id] from taken;
      perform pgqueue.retire_process(v_process);
    end $$`);
  expect(await jobs('dead:doomed')).toHaveLength(2);

  const { app, run } = await start({
    providers: [deathListener('doomed', heard), handler('doomed', die)],
    workers: ['doomed'],
  });
  await until(() => heard.length === 2);
  expect(heard.map(({ payload, errors }) => `${payload} ${errors[0].name}`).sort()).toEqual([
    'crashed PgQueueError',
    'failed PermanentError',
  ]);

  expect(await app.get(QueueAdmin).removeOnJobDead('dead:doomed')).toBe(true);
  await expect(run('doomed')).rejects.toMatchObject(refusal('JOB_DEAD'));
  expect(await jobs('dead:doomed')).toHaveLength(2);
});

test('two methods for one queue need names', async () => {
  const providers = [deathListener('twice', []), deathListener('twice', [])];
  await expect(start({ providers })).rejects.toMatchObject(
    refusal('DUPLICATE_HANDLER', /its own name/),
  );
  expect(await count(`death_listener where deaths_of = 'twice'`)).toBe(0);
});

test('one call erases all that is stored of the jobs with a tag', async () => {
  const release = gate();
  const { app, queue } = await start({
    providers: [
      deathListener('personal', []),
      handler('personal', async (one: Job<{ then: string }>) => {
        await one.step('read', () => 'secret');
        if (one.payload.then === 'die') await die();
        if (one.payload.then === 'run') await release;
        return 'secret';
      }),
    ],
  });
  const tags = ['secret:7'];
  const [done, dead, running] = await queue.enqueueMany(
    'personal',
    ['end', 'die', 'run'].map((then) => ({
      payload: { then, name: 'secret' },
      tags,
      unique: { key: `secret ${then}`, for: '1d' },
    })),
  );
  const flow = await queue.enqueueFlow({
    first: { queue: 'personal', payload: {}, tags },
    second: { queue: 'nobody', payload: 'secret', tags, after: ['first'] },
  });
  await Promise.all([
    reaches(done.id, 'completed'),
    reaches(dead.id, 'dead'),
    reaches(flow.second, 'ready'),
  ]);
  await until(() => count(`step where job_id = ${running.id}`));
  await until(() => count(`jobs where queue = 'dead:personal' and state = 'completed'`));

  expect(await app.get(QueueAdmin).deleteMany({ tag: 'secret:7' })).toBe(6);
  release.open();
  await until(async () => !(await job(running.id)));
  const tables = await db.query<{ name: string }>(
    `select tablename as name from pg_tables where schemaname = 'pgqueue'`,
  );
  const counts = await Promise.all(
    tables.map(({ name }) => count(`${name} t where t::text like '%secret%'`)),
  );
  expect(tables.filter((_, index) => counts[index] > 0)).toEqual([]);
});

test('dead jobs go after keepDeadFor, but for those that others wait for, and so do tags and held keys', async () => {
  const { queue } = await start({
    providers: [
      handler('brief', die, { keepDeadFor: 0 }),
      handler('lasting', die),
      handler('fine', () => 1),
    ],
  });
  const { first } = await queue.enqueueFlow({
    first: { queue: 'brief', payload: 1 },
    second: { queue: 'brief', payload: 2, after: ['first'] },
  });
  const lasting = await queue.enqueue('lasting', 1);
  await Promise.all([reaches(first, 'dead'), reaches(lasting.id, 'dead')]);
  const tags = ['brief'];
  await queue.enqueue('brief', 3, { tags, unique: { key: 'long', for: '1h' } });
  await queue.enqueue('fine', 4, { tags, keepFor: 1, unique: { key: 'short', for: 1 } });
  await queue.enqueue('fine', 5, { tags, keepFor: 0 });
  await until(
    async () =>
      (await count(`job_tag where tag = 'brief'`)) +
        (await count(`key_hold where queue = 'fine'`)) ===
      0,
  );
  expect((await jobs('brief')).map(({ state }) => state)).toEqual(['dead', 'blocked']);
  expect([
    await count(`key_hold where queue = 'brief'`),
    await count(`dead_job where queue = 'lasting'`),
  ]).toEqual([1, 1]);
});

test('a key or a tag is found without reading other jobs, whatever the statistics say', async () => {
  await (await start()).close();
  await db.query(`
    analyze pgqueue.job, pgqueue.archived_job, pgqueue.dead_job, pgqueue.job_tag;
    select pgqueue.enqueue_many('many', json_agg(n), jsonb_agg(jsonb_build_object('dedupe_key', 'u' || n, 'tags', array['t' || n, 'every'])), null)
    from generate_series(1, 15000) n;
    select pgqueue.end_jobs(array(select id from pgqueue.job where queue = 'many' order by id limit 5000), state)
    from unnest('{completed,dead}'::text[]) state`);
  const { client, end } = await session(db.directUrl, 'select 1');
  const list = (tag: string) =>
    `pgqueue.list_jobs('{"tag": "${tag}", "states": ["ready", "completed"]}', null, 5)`;
  const calls = [1, 5001, 0].map((key) => `pgqueue.job_by_key('many', '${key}')`);
  for (const [call, budget] of [
    ...calls.map((one) => [one, 30]),
    [list('t1'), 60],
    [list('every'), 2000],
  ]) {
    await client.query(`select ${call}`);
    const { rows } = await client.query(`explain (analyze, buffers, format json) select ${call}`);
    const { Plan } = rows[0]['QUERY PLAN'][0];
    expect([call, Plan['Shared Hit Blocks'] + Plan['Shared Read Blocks'] < Number(budget)]).toEqual(
      [call, true],
    );
  }
  await end();
});
