import { type Job, PermanentError, QueueAdmin, ScheduleService } from 'nestjs-pg-queue';
import { PgQueueHealthIndicator, PgQueueHealthModule } from 'nestjs-pg-queue/terminus';
import { createDatabase, example, query, session, startCluster, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

const grants = example('operations.md', 'Grants', 'sql');

// Roles belong to the whole server, and the page's role is called "app".
const db = await createDatabase(await startCluster());
const as = (role: string) => {
  const url = db.url.replace('postgres@', `${role}@`);
  return { url, directUrl: url };
};
await db.query(`
  create role app login;
  create role migrator login;
  grant create on database ${db.name} to migrator;
  revoke temporary on database ${db.name} from public;
  alter default privileges for role migrator revoke execute on functions from public`);
await (await startApp(as('migrator'))).close();
await query(as('migrator').url, grants);

const { app, queue, dataSource, logs } = await startApp(as('app'), {
  migrate: false,
  imports: [PgQueueHealthModule],
  providers: [
    handler('echo', (job: Job) => job.payload, {
      globalConcurrency: 2,
      rateLimit: { max: 100, per: '1s' },
    }),
    handler('steps', async (job: Job) => {
      await job.progress(1);
      await job.step('one', () => 1);
      return job.completeWith(() => job.inputs());
    }),
    handler('doomed', () => Promise.reject(new PermanentError('no'))),
  ],
});
const admin = app.get(QueueAdmin);
const report = async () => (await app.get(PgQueueHealthIndicator).database('it')).it;

test('the documented grants serve every kind of job', async () => {
  const jobs = await dataSource.transaction((manager) =>
    queue.enqueueMany(
      'echo',
      [
        { payload: 1, unique: 'key' },
        { payload: 2, debounce: { key: 'key', wait: 1 } },
        { payload: 3, throttle: { key: 'key', window: 1 } },
        { payload: 4, orderingKey: 'key', group: 'tenant' },
      ],
      { manager },
    ),
  );
  expect(await Promise.all(jobs.map(({ id }) => queue.result(id)))).toEqual([1, 2, 3, 4]);

  const flow = await queue.enqueueFlow({
    first: { queue: 'echo', payload: 5 },
    last: { queue: 'steps', payload: null, after: ['first'] },
  });
  expect(await queue.result(flow.last)).toEqual({ first: 5 });
});

test('the documented grants serve administration, schedules and the views', async () => {
  const { id } = await queue.enqueue('doomed', {});
  await expect(queue.result(id)).rejects.toMatchObject({ code: 'JOB_DEAD' });
  await admin.pause('doomed');
  await admin.retry(id);
  await admin.cancel(id);
  expect(await dataSource.query('select state from pgqueue.jobs where id = $1', [id])).toEqual([
    { state: 'cancelled' },
  ]);
  await admin.delete(id);
  expect(await admin.getJob(id)).toBeNull();

  await app.get(ScheduleService).upsert('tick', { queue: 'unserved', cron: '* * * * * *' });
  await until(async () => (await admin.stats('unserved')).ready);
  await app.get(ScheduleService).remove('tick');
});

test('the documented grants serve bulk actions, and the check', async () => {
  const { id } = await queue.enqueue('bulk', {});
  await admin.cancelMany({ queue: 'bulk' });
  expect(await admin.getJob(id)).toMatchObject({ state: 'cancelled' });
  expect(await dataSource.query('select * from pgqueue.check()')).toEqual([]);
});

test('maintenance prunes quietly, and the report says what the role cannot do or see', async () => {
  await until(async () => (await db.query('table pgqueue.throttle')).length === 0);
  const { status, findings } = await until(async () => (await report()).maintainer && report());
  expect(status).toBe('up');
  expect(findings).toMatchObject([
    { check: 'maintenance', level: 'info', message: expect.stringMatching(/does not own/) },
    { check: 'visibility', level: 'info', advice: expect.stringMatching(/pg_read_all_stats/) },
  ]);
  expect(logs.filter((line) => /denied|42501|Maintenance|vacuum/.test(line))).toEqual([]);
});

test('a process that owns the tables takes maintenance over, and hands it back', async () => {
  const owner = await startApp(as('migrator'));
  await until(async () => (await report()).maintainer.ownsTables);
  await owner.close();
  await until(async () => (await report()).maintainer.ownsTables === false);
});

describe('a worker offers no slots', () => {
  /** How many offers the app's role makes after `setUp`. All is rolled back. */
  async function offersAfter(setUp = '') {
    const { client, end } = await session(db.url, `begin; ${setUp}; set local role app`);
    const { rows } = await client.query(`
      select pgqueue.offer_slots(
        pgqueue.register_process(60000, 60000, '{}', '[]'), 1, '{1}', null,
        'plain', 1, '{token}', 'sender', 'channel', 3, 0, 1, null, null
      ) as made`);
    await client.query('rollback');
    await end();
    return rows[0].made;
  }

  test.each([
    'create role analyst; grant select on all tables in schema pgqueue to analyst',
    'create role analyst noinherit in role pg_read_all_data',
    'grant select on all tables in schema pgqueue to public',
    `set local pg_stat_statements.track = 'all'`,
  ])('that a role which cannot enqueue could use: %s', async (setUp) => {
    expect(await offersAfter('create role admin in role pg_read_all_data, pg_write_all_data')).toBe(
      1,
    );
    expect(await offersAfter(setUp)).toBe(0);
  });

  test('while a listener that is stuck holds notifications back', async () => {
    const stuck = await session(db.url, 'listen stuck');
    await stuck.client.query('begin');
    await db.query(
      `select count(pg_notify('stuck', rpad(n::text, 7900))) from generate_series(1, 1200) n`,
    );
    expect(await offersAfter()).toBe(0);
    await stuck.end();
    await until(async () => (await offersAfter()) === 1);
  });
});
