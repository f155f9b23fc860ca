import { createDatabase, session, times, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

// No app is running unless a test starts one, so each claim is a read that the test makes.
const db = await createDatabase();
await (await startApp(db)).close();

const enqueue = (queue, payload, options = {}) =>
  db.query('select pgqueue.enqueue($1, $2, $3)', [queue, JSON.stringify(payload), options]);
const read = (queue) => db.query(`select * from pgqueue.read_jobs($1, '5m', 10)`, [queue]);
const readPayloads = async (queue) => (await read(queue)).map((job) => job.payload).sort();
const setPolicy = (queue, group, change) =>
  db.query('select pgqueue.set_policy($1, $2, $3)', [queue, group, change]);
const setSweep = (queue, at) =>
  db.query('update pgqueue.queue_state set sweep_at = $2 where queue = $1', [queue, at]);

/** Gives a queue its state, and puts off the sweep that would cover for a lost hint. */
async function withoutSweeps(queue) {
  await enqueue(queue, 'first', { group: 'first' });
  await read(queue);
  await setSweep(queue, 'infinity');
}

test('a transaction that commits after later ones has its hints read', async () => {
  await withoutSweeps('late');
  const slow = await session(
    db.directUrl,
    `begin;
     select pgqueue.enqueue('late', '"grouped"', '{"group": "a"}');
     select pgqueue.enqueue('late', '"ordered"', '{"orderingKey": "k"}')`,
  );
  await enqueue('late', 'quick', { group: 'a' });
  expect(await readPayloads('late')).toEqual(['quick']);
  await slow.client.query('commit');
  expect(await readPayloads('late')).toEqual(['grouped', 'ordered']);
  await slow.end();
});

test('an order hint that commits in the middle of a claim is read by the next', async () => {
  await withoutSweeps('racing');
  await enqueue('racing', 'grouped', { group: 'a' });
  // This stops the claim between its look for hints and its work on them.
  await db.query(`
    alter function pgqueue.update_queue rename to real_update_queue;
    do $$ begin execute format(
      'create function pgqueue.update_queue(%s) language plpgsql as $f$
       declare v record;
       begin
         perform pg_advisory_xact_lock(1);
         v := pgqueue.real_update_queue(%s);
         state := v.state;
         more := v.more;
       end $f$',
      pg_get_function_arguments(oid), array_to_string(proargnames[:pronargs], ', ')
    ) from pg_proc where proname = 'real_update_queue'; end $$`);
  const holder = await session(db.directUrl, 'select pg_advisory_lock(1)');
  const reading = readPayloads('racing');
  await until(async () => {
    const sql = 'select from pg_stat_activity where $1 = any (pg_blocking_pids(pid))';
    return (await db.query(sql, [holder.pid])).length > 0;
  });
  await enqueue('racing', 'ordered', { orderingKey: 'k' });
  await holder.end();
  const taken = await reading;
  await db.query(`
    drop function pgqueue.update_queue;
    alter function pgqueue.real_update_queue rename to update_queue`);
  expect([...taken, ...(await readPayloads('racing'))]).toEqual(['grouped', 'ordered']);
});

test('a job that is rewritten again and again beside the claims keeps its lane', async () => {
  await withoutSweeps('rewritten');
  const [writer, reader] = await Promise.all(times(2, () => session(db.directUrl, 'select')));
  const take = async () =>
    (await reader.client.query("select * from pgqueue.read_jobs('rewritten', '5m', 1)")).rowCount;
  for (let round = 0; round < 30; round++) {
    await writer.client.query(`select pgqueue.enqueue('rewritten', '0', '{"group": "a"}')`);
    let isWriting = true;
    const writing = writer.client
      .query(
        `do $$ begin for i in 1..100 loop
           update pgqueue.job set progress = to_json(i) where queue = 'rewritten' and process_id is null;
           perform count(*) from generate_series(1, 2000);
           commit;
         end loop; end $$`,
      )
      .finally(() => (isWriting = false));
    let taken = 0;
    while (isWriting) taken += await take();
    await writing;
    expect(taken + (await take())).toBe(1);
  }
  await Promise.all([writer.end(), reader.end()]);
});

test('a sweep finds the hints of a restored database, whose transaction ids are lower', async () => {
  await withoutSweeps('restored');
  await db.query(
    `update pgqueue.queue_state set next_xid = '9000000000', open_xids = '{8999999999}'
     where queue = 'restored'`,
  );
  await enqueue('restored', 'grouped', { group: 'a' });
  await enqueue('restored', 'ordered', { orderingKey: 'k' });
  await setSweep('restored', '-infinity');
  expect(await readPayloads('restored')).toEqual(['grouped', 'ordered']);

  await setSweep('restored', 'infinity');
  await enqueue('restored', 'next', { group: 'b' });
  expect(await readPayloads('restored')).toEqual(['next']);
});

test('that sweep also makes the moves that job hints ask for', async () => {
  await withoutSweeps('moved');
  await enqueue('moved', 'hinted', { delay: '1h' });
  await db.query(`
    update pgqueue.queue_state set next_xid = '9000000000', open_xids = '{}' where queue = 'moved';
    select pgqueue.hint_jobs(array(select id from pgqueue.job where queue = 'moved' and process_id is null), 'cancel')`);
  await setSweep('moved', '-infinity');
  await readPayloads('moved');
  expect(await db.query(`select state from pgqueue.jobs where payload::text = '"hinted"'`)).toEqual(
    [{ state: 'cancelled' }],
  );
});

test.each(['queue_state', 'lane', 'lane_hint'])(
  'no job is stranded by emptying %s',
  async (table) => {
    const queue = `without_${table}`;
    await setPolicy(queue, 'full', { limits: { groupConcurrency: 1 } });
    await setPolicy(queue, 'paused', { pauseMs: null });
    for (const group of ['full', 'full', 'paused']) await enqueue(queue, group, { group });
    const [running] = await read(queue);
    await Promise.all(times(11, () => enqueue(queue, 'busy', { group: 'busy' })));
    expect(await read(queue)).toHaveLength(10);
    await db.query('select pgqueue.complete_job($1)', [running.receipt]);
    await db.query(`update pgqueue.policy set paused_until = null where queue = $1`, [queue]);
    if (table !== 'queue_state') await setPolicy(queue, 'paused', { pauseMs: 0 });

    await db.query(`truncate pgqueue.${table}`);
    await db.query(`update pgqueue.queue_state set sweep_at = now(), recount_at = now()`);
    if (table === 'lane_hint') await setPolicy(queue, 'paused', { pauseMs: 0 });
    expect(await readPayloads(queue)).toEqual(['busy', 'full', 'paused']);
  },
);

test('a read that is not committed holds up only the queues that it has locked', async () => {
  const rateLimit = { max: 100, per: 1000, name: 'api' };
  const [grouped, sharing] = ['grouped', 'sharing'].map((kind) => times(3, (i) => `${kind}${i}`));
  for (const queue of grouped) await enqueue(queue, 'read', { group: 'a' });
  await setPolicy('budgeted', '', { limits: { rateLimit } });
  await enqueue('budgeted', 'read');
  const reads = [...grouped, 'budgeted'].map((queue) => `select pgqueue.read_jobs('${queue}')`);
  const reader = await session(db.directUrl, ['begin', ...reads].join(';'));
  for (const queue of grouped) await enqueue(queue, 'held', { group: 'b' });
  for (const queue of sharing) await enqueue(queue, 'held');

  const ran = [];
  const note = (job) => void ran.push(job.payload);
  const app = await startApp(db, {
    pollInterval: '10m',
    providers: [
      ...grouped.map((queue) => handler(queue, note)),
      ...sharing.map((queue) => handler(queue, note, { rateLimit })),
      handler('free', note),
    ],
  });
  // The six claims that are held up outnumber those that a process sends at once.
  for (let count = 1; count <= 6; count++) {
    await app.queue.enqueue('free', 'free');
    await until(() => ran.length === count);
  }
  expect(ran).toEqual(times(6, () => 'free'));

  await reader.client.query('commit');
  await until(() => ran.length === 12);
  await Promise.all([reader.end(), app.close()]);
});

test('a read that is not committed does not stop the outcomes that hand back rated jobs', async () => {
  await setPolicy('rated', '', { limits: { rateLimit: { max: 100, per: 3_600_000 } } });
  await enqueue('rated', 'handed back');
  const [job] = await read('rated');
  await enqueue('rated', 'read');
  const reader = await session(db.directUrl, `begin; select pgqueue.read_jobs('rated')`);
  const recorded = await db.query(
    `select pgqueue.record_outcomes(
       process_id, array[ticket], '{}', null, jsonb_build_object(id, '{}'::jsonb), array[ticket]
     ) as accepted from pgqueue.job where id = $1`,
    [job.id],
  );
  expect(recorded).toEqual([{ accepted: 1 }]);
  await reader.end();
});

test('maintenance forgets the named windows that no limit states', async () => {
  const named = (per) => ({ max: 1, per, name: 'pruned' });
  await setPolicy('windows', '', { limits: { rateLimit: [named(1000), named(2000)] } });
  await setPolicy('windows', 'a', { limits: { groupRateLimit: named(3000) } });
  await setPolicy('gone', '', { limits: { rateLimit: named(4000), groupRateLimit: named(4000) } });
  await setPolicy('again', '', { limits: { rateLimit: named(5000) } });
  await setPolicy('windows', '', { limits: { rateLimit: { max: null, per: 2000 } } });
  await setPolicy('gone', '', { limits: null });
  await setPolicy('again', '', { limits: null });
  const change = JSON.stringify({ limits: { rateLimit: named(5000) } });
  const setter = await session(
    db.directUrl,
    `begin; select pgqueue.set_policy('again', '', '${change}')`,
  );

  await db.query(`select pgqueue.prune('pauses', null, now())`);
  await setter.client.query('commit');
  const sql = `select per_ms::int from pgqueue.shared_window where name = 'pruned' order by 1`;
  expect((await db.query(sql)).map((row) => row.per_ms)).toEqual([1000, 3000, 5000]);
  await setter.end();
});
