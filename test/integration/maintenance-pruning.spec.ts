import { type Job, QueueAdmin } from 'nestjs-pg-queue';
import { allowBroken, eventually, session, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import {
  insertJobs,
  migratedDatabase,
  OLD_SNAPSHOT,
  startMaintenance,
} from './maintenance-harness.js';

const archive = (queue: string, count: number, expiresIn: string, state = 'completed') => `
  with stored as (
    insert into pgqueue.ended_job
      (id, run_at, created_at, ended_at, expires_at, attempt, priority, state, queue, group_key, payload)
    select nextval('pgqueue.job_id'), now(), now(), now(), now() + ${expiresIn}, 1, 0, '${state}',
      '${queue}', '', '{}'
    from generate_series(1, ${count}) n
    returning id, expires_at
  )
  insert into pgqueue.archive_batch (queue, expires_at, size, job_ids)
  select '${queue}', expires_at, count(*), array_agg(id) from stored
  where expires_at is not null group by expires_at;`;

test('an app prunes finished jobs and their steps after keepFor', async () => {
  const db = await migratedDatabase();
  const app = await startApp(db, {
    providers: [handler('q', (job: Job) => job.step('one', () => 1), { keepFor: 1 })],
  });
  const kept = await app.queue.enqueue('q', {}, { keepFor: '1h' });
  await app.queue.enqueue('q', {});
  await until(async () => (await db.query('table pgqueue.job')).length === 0);
  await until(async () => (await db.query('table pgqueue.archived_job')).length === 1);
  expect(await db.query('select id from pgqueue.archived_job')).toEqual([{ id: kept.id }]);
  expect(await db.query('select job_id from pgqueue.step')).toEqual([{ job_id: kept.id }]);
  await app.close();
});

test('a job that ends a second time is listed once, and kept for its new keepFor', async () => {
  const db = await migratedDatabase();
  const app = await startApp(db);
  const admin = app.app.get(QueueAdmin);
  const [again, other] = await app.queue.enqueueMany('q', [{ payload: 1 }, { payload: 2 }]);
  await db.query(`select pgqueue.cancel_jobs('{${again.id},${other.id}}')`);
  await admin.retry(again.id);
  await db.query(`select pgqueue.end_jobs('{${again.id}}', 'completed')`);
  const listed = await admin.listJobs({ queue: 'q', state: 'completed' });
  expect(listed.jobs.map(({ id }) => id)).toEqual([again.id]);

  await db.query(`
    update pgqueue.archive_batch set expires_at = now() where size = 2;
    update pgqueue.archived_job set expires_at = now() where id = ${other.id};
    select pgqueue.prune_archive(null, 'infinity')`);
  expect(await db.query('select id from pgqueue.archived_job')).toEqual([{ id: again.id }]);

  await admin.delete(again.id);
  expect(await db.query('table pgqueue.archive_batch')).toEqual([]);
});

test('a batch goes with its last job, though another of its jobs has ended again', async () => {
  const db = await migratedDatabase();
  await db.query(`
    ${archive('q', 2, "interval '1 h'", 'cancelled')}
    select pgqueue.retry_jobs('{1}');
    select pgqueue.end_jobs('{1}', 'completed');
    select pgqueue.delete_jobs('{2}');
    select pgqueue.delete_jobs('{1}')`);
  expect(await db.query('select pgqueue.queue_names(true)')).toEqual([]);
});

test('everything that has expired goes, over many chunks, and nothing else', async () => {
  const db = await migratedDatabase();
  await db.query(`
    ${archive('a', 4500, "interval '-1 s'")}
    ${archive('b', 4500, "n * interval '-1 ms'", 'cancelled')}
    ${archive('b', 2, "interval '1 h'")}
    ${archive('c', 3, 'null::interval', 'dead')}
    insert into pgqueue.throttle (queue, group_key, key, job_id, expires_at)
    select 'q', '', n, n, now() + (n - 2500.5) * interval '1 h' from generate_series(1, 2501) n;
    insert into pgqueue.rate_bucket (queue, group_key, started_by, starts, total, expires_at)
    select 'q', n, now(), 1, 1, now() + (n - 2.5) * interval '1 h' from generate_series(1, 3) n;
    insert into pgqueue.flow (id, unfinished, expires_at)
    select n, 0, now() + (n - 250.5) * interval '1 h' from generate_series(1, 251) n;
    insert into pgqueue.flow (id, unfinished) values (252, 1);
    insert into pgqueue.flow_node (job_id, flow_id, waiting_for, name, queue, parent_ids, child_ids)
    select id, id, 0, 'n', 'q', '{}', '{}' from pgqueue.flow;
    insert into pgqueue.policy (queue, group_key, paused_until, overrides) values
      ('q', '', now(), '{}'), ('q', 'gone', now(), '{}'), ('q', 'held', 'infinity', '{}'),
      ('q', 'limited', now(), '{"groupConcurrency": 1}'), ('mistyped', '', now(), '{}');
    update pgqueue.policy set declared = '{"limits": {}}' where (queue, group_key) = ('q', '')`);
  // The flows above have no jobs.
  allowBroken('flow_counts_fit');
  const maintenance = await startMaintenance(db);

  const left = {
    archived_job: 2,
    archive_batch: 1,
    dead_job: 3,
    throttle: 1,
    rate_bucket: 1,
    flow: 2,
    flow_node: 2,
  };
  const counts = Object.keys(left).map(
    (name) => `(select count(*)::int from pgqueue.${name}) ${name}`,
  );
  await eventually(async () => expect(await db.query(`select ${counts.join()}`)).toEqual([left]));
  expect(
    await db.query('select group_key, paused_until::text from pgqueue.policy order by 1'),
  ).toEqual([
    { group_key: '', paused_until: null },
    { group_key: 'held', paused_until: 'infinity' },
    { group_key: 'limited', paused_until: null },
  ]);
  expect(maintenance.logs).toEqual([]);
  await maintenance.stop();
});

test('a locked row holds up no other, and goes once it is free, behind the cursor', async () => {
  const db = await migratedDatabase();
  await db.query(`insert into pgqueue.throttle (queue, group_key, key, job_id, expires_at)
    select 'q', '', n, n, now() - n * interval '1 s' from generate_series(1, 3) n`);
  const locker = await session(
    db.directUrl,
    "begin; select from pgqueue.throttle where key = '3' for update",
  );
  const maintenance = await startMaintenance(db);
  await until(async () => (await db.query('table pgqueue.throttle')).length === 1);
  await locker.end();
  await until(async () => (await db.query('table pgqueue.throttle')).length === 0);
  await maintenance.stop();
});

test('under an old snapshot, a cursor keeps pruning from reading what it has deleted', async () => {
  const db = await migratedDatabase();
  await db.query(archive('q', 5000, "n * interval '-1 ms'"));
  const snapshot = await session(db.directUrl, OLD_SNAPSHOT);
  const prune = async (cursors: unknown) => {
    const { client, end } = await session(db.directUrl, 'set enable_seqscan = off; begin');
    const call = "select * from pgqueue.prune_archive($1, '-infinity')";
    const [pruned] = (await client.query(call, [cursors])).rows;
    const { rows } = await client.query(
      "select pg_stat_get_xact_tuples_returned('pgqueue.archive_batch_pkey'::regclass)::int n",
    );
    await client.query('commit');
    await end();
    return { ...pruned, read: rows[0].n };
  };

  // With its time already spent, a call does one chunk.
  const first = await prune(null);
  const second = await prune(first.cursors);
  const third = await prune(second.cursors);
  expect([first.more, second.more, third.more]).toEqual([true, true, false]);
  expect((await prune(third.cursors)).read).toBeLessThan(10);
  expect((await prune(null)).read).toBeGreaterThanOrEqual(5000);
  await snapshot.end();
});

test('one process maintains, and another takes over when it leaves or falls silent', async () => {
  const db = await migratedDatabase();
  const register = async () =>
    (await db.query("select pgqueue.register_process(1e7::int, 1e7::int, '{}', '[]') id"))[0]!.id;
  const ids = [await register(), await register(), await register(), await register()];
  const elected = async () => {
    const votes = ids.map((id) => db.query('select pgqueue.elect_maintainer($1) won', [id]));
    return (await Promise.all(votes)).flatMap(([row], index) => (row!.won ? ids[index] : []));
  };

  const first = await elected();
  expect(first).toHaveLength(1);
  expect(await elected()).toEqual(first);

  await db.query('select pgqueue.retire_process($1)', first);
  const second = await elected();
  expect(second).toHaveLength(1);
  expect(second).not.toEqual(first);

  await db.query("update pgqueue.process set renewed_at = '-infinity' where id = $1", second);
  const third = await elected();
  expect(third).toHaveLength(1);
  expect(third).not.toEqual(second);
});

test('a page of completed jobs reads little of an archive that was analysed when empty', async () => {
  const db = await migratedDatabase();
  const list = `select pgqueue.list_jobs('{"queue": "q", "states": ["completed"]}', null, 5) page`;
  const { client, end } = await session(db.directUrl, 'vacuum analyze');
  await client.query(list);
  await db.query(`begin; ${archive('q', 3000, "n * interval '1 s'")} commit`);

  await client.query('begin');
  const [{ page }] = (await client.query(list)).rows;
  const { rows } = await client.query(
    "select pg_stat_get_xact_tuples_returned('pgqueue.archived_job_pkey'::regclass)::int n",
  );
  await end();
  expect(page.jobs[0].id).toBe('3000');
  expect(rows[0].n).toBeLessThan(1000);
});

test('pages of completed jobs run through batches that expire together', async () => {
  const db = await migratedDatabase();
  await db.query(archive('q', 7, "(1 + n % 2) * interval '1 h'").repeat(2));
  const app = await startApp(db);
  const ids = [];
  let cursor;
  do {
    const page = await app.app
      .get(QueueAdmin)
      .listJobs({ queue: 'q', state: 'completed', limit: 3, cursor });
    ids.push(...page.jobs.map(({ id }) => Number(id)));
    cursor = page.cursor;
  } while (cursor);
  expect(ids).toEqual([14, 12, 10, 8, 7, 5, 3, 1, 13, 11, 9, 6, 4, 2]);
  await app.close();
});

test('under an old snapshot, listing the queues passes each dead entry once', async () => {
  const db = await migratedDatabase();
  await db.query(`
    select pgqueue.enqueue('grouped' || n, '1', '{"group": "g"}') from generate_series(1, 20) n;
    ${insertJobs(1000)}`);
  const snapshot = await session(db.directUrl, OLD_SNAPSHOT);
  await db.query("delete from pgqueue.job where queue = 'q'");

  const { client, end } = await session(db.directUrl, 'begin');
  expect((await client.query('select pgqueue.queue_names()')).rows).toHaveLength(20);
  const { rows } = await client.query(
    "select pg_stat_get_xact_tuples_returned('pgqueue.job_ready'::regclass)::int n",
  );
  await Promise.all([end(), snapshot.end()]);
  expect(rows[0].n).toBeLessThanOrEqual(1000);
});
