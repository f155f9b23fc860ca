import { migratedDatabase } from '../integration/maintenance-harness.js';
import { startCluster } from '../support/index.js';

const cluster = await startCluster({
  settings: {
    autovacuum: false,
    shared_preload_libraries: 'pg_stat_statements',
    'pg_stat_statements.track': 'all',
  },
});

/** The work of two rounds with nothing to prune: one from the front, and one from its cursors. */
async function idleRounds(queues: number) {
  const db = await migratedDatabase(cluster);
  await db.query(`
    create extension pg_stat_statements;
    insert into pgqueue.policy (queue, group_key, declared)
    select n, '', '{"maxAttempts": 20}' from generate_series(1, ${queues}) n;
    insert into pgqueue.archive_batch (queue, expires_at, size, job_ids)
    select n, now() + interval '1 h', 1, array[n] from generate_series(1, ${queues}) n`);
  const [{ id }] = await db.query(
    `select pgqueue.register_process(10000000, 10000000, '{}', '[]') id`,
  );
  await db.query('select pg_stat_statements_reset()');
  const [{ round }] = await db.query(
    `select pgqueue.maintain($1, (pgqueue.maintain($1, null) ->> 'cursors')::jsonb) as round`,
    [id],
  );
  expect(round.errors).toEqual([]);
  expect(Object.keys(JSON.parse(round.cursors).archive)).toHaveLength(queues);
  const [work] = await db.query(`
    select sum(calls)::int as statements,
      sum(shared_blks_hit + shared_blks_read) filter (where toplevel)::int as buffers
    from pg_stat_statements`);
  return work;
}

test('an idle round runs no statement for each queue, and reads a few pages for each', async () => {
  const [few, many] = [await idleRounds(200), await idleRounds(2000)];
  expect(many.statements).toBe(few.statements);
  expect((many.buffers - few.buffers) / 1800).toBeLessThan(15);
});
