import { migratedDatabase } from './maintenance-harness.js';

const db = await migratedDatabase();

test('the short way out archives a job as the long way does', async () => {
  const keys = { unique: 'key', group: 'tenant', orderingKey: 'line' };
  const options = { priority: 3, maxAttempts: 4, meta: { a: 'b' }, ...keys };
  for (const queue of ['short', 'long']) {
    await db.query(`select pgqueue.enqueue($1, '{"n": 1}', $2::json)`, [queue, options]);
  }
  await db.query(`
    update pgqueue.job set
      attempt = 2, handler_max_attempts = 20, handler_keep_ms = 60000, version = 2, errors = '[{}]',
      progress = '0.5', completion = to_jsonb('"paid"'::text), watched = nullif(queue = 'long', false),
      run_at = '2030-01-02', created_at = '2030-01-01', started_at = '2030-01-03'`);
  const ids = 'array(select id from pgqueue.job)';
  expect(
    await db.query(
      `select cardinality(ids) as ended from pgqueue.end_plain_jobs(${ids}, null, null, null, true)`,
    ),
  ).toEqual([{ ended: 1 }]);
  await db.query(`select pgqueue.end_jobs(${ids}, 'completed')`);

  const [short, long] = await db.query(`
    select to_jsonb(a) - '{id,queue,ended_at,expires_at,has_side_rows}'::text[] as job,
      (a.expires_at - ended_at)::text as kept, b.size, b.job_ids = array[a.id] as listed
    from pgqueue.archived_job a join pgqueue.archive_batch b using (queue, expires_at)
    order by a.id`);
  expect(short).toEqual(long);
  expect(short).toMatchObject({ job: { result: 'paid' }, kept: '00:01:00', listed: true });
});
