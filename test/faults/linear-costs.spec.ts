import { randomBytes } from 'node:crypto';
import { session, times } from '../support/index.js';
import { ClaimRig } from './claim-rig.js';

const rig = await ClaimRig.start();
const { client } = await session(rig.db.directUrl, 'select');
const BUFFERS = `
  select sum(pg_stat_get_xact_blocks_fetched(oid))::int as buffers from pg_class
  where relnamespace in ('pgqueue'::regnamespace, 'pg_toast'::regnamespace)`;

/** The buffers of the queue's tables that these statements read, in one transaction. */
async function buffersOf(...statements) {
  await client.query('begin');
  const before = (await client.query(BUFFERS)).rows[0].buffers;
  for (const [sql, ...values] of statements) await client.query(sql, values);
  const after = (await client.query(BUFFERS)).rows[0].buffers;
  await client.query('commit');
  return after - before;
}

test("a job's hundredth retry rewrites about as much as its tenth", async () => {
  await rig.enqueue(1, `'max_attempts', 1000`);
  const sizes = [];
  for (let attempt = 1; attempt <= 100; attempt++) {
    const { ticket, ids } = await rig.claim(1);
    const error = {
      name: 'Error',
      message: 'declined',
      stack: randomBytes(750).toString('base64'),
    };
    await client.query(
      `select pgqueue.record_outcomes(process_id, $1, '{}', null, $2, $1, null, '{1}') from pgqueue.job`,
      [[ticket], { [ids[0]]: { delayMs: 0, error } }],
    );
    sizes[attempt] = await rig.value('select pg_column_size(errors) from pgqueue.job');
  }
  expect(sizes[100]).toBeLessThan(1.25 * sizes[10]);

  const errors = await rig.value('select errors from pgqueue.job');
  const attemptsOf = (some) => some.map(({ attempt }) => attempt);
  expect(attemptsOf(errors)).toEqual([1, ...times(19, (n) => 82 + n)]);
  expect(attemptsOf(errors.filter(({ stack }) => stack))).toEqual([1, ...times(9, (n) => 92 + n)]);
});

const named = (prefix, count, after) => times(count, (n) => [`${prefix}${n}`, after(n)]);
const starts = (count) => named('start', count, () => []);

test.each([
  ['a chain', (size) => [...starts(1), ...named('', size, (n) => [n ? `${n - 1}` : 'start0'])]],
  ['a fan-out', (size) => [...starts(1), ...named('', size, () => ['start0'])]],
  [
    'many jobs, one by one, before a chain',
    (size) => [
      ...starts(size),
      ...named('', size, (n) => (n ? [`${n - 1}`] : times(size, (part) => `start${part}`))),
    ],
  ],
])('cancelling %s costs in step with its size', async (name, graphOf) => {
  const costOf = async (size) => {
    const queue = `${name} ${size}`;
    const flow = graphOf(size).map(([job, after]) => [job, { queue, payload: null, after }]);
    const ids = await rig.app.queue.enqueueFlow(Object.fromEntries(flow));
    const cancels = Object.keys(ids)
      .filter((job) => job.startsWith('start'))
      .map((job) => [`select pgqueue.change_jobs('cancel', $1, '{ready}')`, [ids[job]]]);
    const buffers = await buffersOf(...cancels);
    const left = `select count(*)::int from pgqueue.jobs where queue = $1 and state <> 'cancelled'`;
    expect(await rig.value(left, [queue])).toBe(0);
    return buffers;
  };
  const [small, large] = [await costOf(100), await costOf(400)];
  expect(large).toBeLessThan(7 * small);
});

test('a child of its own step costs the same beside any number of such steps', async () => {
  const costOf = async (steps) => {
    const queue = `child of ${steps}`;
    await rig.enqueue(1, `'priority', -1`);
    const {
      ids: [parent],
    } = await rig.claim(1);
    await rig.value(
      `select count(pgqueue.enqueue_children('[1]', jsonb_build_array(jsonb_build_object(
         'queue', $2::text, 'parent_id', id, 'parent_step', 'step ' || n, 'process', process_id, 'ticket', ticket
       )), null)) from pgqueue.job, generate_series(1, $3) n where id = $1`,
      [parent, queue, steps],
    );
    await client.query('begin');
    const rowsRead = async () =>
      (
        await client.query(
          `select sum(seq_tup_read + idx_tup_fetch)::int as n from pg_stat_xact_user_tables`,
        )
      ).rows[0].n;
    const {
      rows: [last],
    } = await client.query('select max(id) as id from pgqueue.job');
    const before = await rowsRead();
    // Its end, the hint that this leaves, the parent's look at its steps, and a watcher's at the parent.
    await client.query(`set local enable_seqscan = off`);
    await client.query(`select pgqueue.end_jobs(array[$1::bigint], 'completed')`, [last.id]);
    const {
      rows: [{ news }],
    } = await client.query(
      `select pgqueue.resume_jobs(array[$1::bigint], true), pgqueue.steps_with_news($1) as news, pgqueue.watch_jobs(array[$1::bigint])`,
      [parent],
    );
    const cost = (await rowsRead()) - before;
    await client.query('commit');
    expect(news).toEqual([`step ${steps}`]);
    return cost;
  };
  const [few, many] = [await costOf(20), await costOf(200)];
  expect(many).toBeLessThan(1.5 * few);
});
