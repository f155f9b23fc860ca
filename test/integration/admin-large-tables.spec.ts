import { jobCount } from '../../packages/dashboard/web/data/format.js';
import { allowBroken, createDatabase, session, times } from '../support/index.js';
import { startApp } from '../support/nest-app.js';

// The rows below have ids of their own choosing.
allowBroken('next_id_is_unused', 'job_is_stored_once');

const db = await createDatabase();
await (await startApp(db)).close();
await db.query(`
  insert into pgqueue.ended_job (id, run_at, created_at, ended_at, attempt, priority, state, queue, group_key, payload, errors)
  select n, now(), now(), now(), 1, 0, 'dead', 'q' || (n / 500) % 4,
    case when n % 2000 = 1 then 'small' else '' end, '1',
    jsonb_build_array(jsonb_build_object('at', 0, 'message', 'no', 'stack', repeat('x', 300)))
  from generate_series(0, 59999) n;

  insert into pgqueue.job (id, run_at, created_at, queue_hash, payload_bytes, queue, group_key, gate, payload)
  select n + 100000, now() + due, now(), pgqueue.hash_of('q0'), 1, 'q0', tenant, gate, to_json(repeat('x', 200))
  from (values
    (1, 40000, 'large', null, interval '-1 minute'),
    (40001, 46000, 'large', 'timer', interval '1 hour'),
    (46001, 46002, 'small', 'timer', interval '2 hours'),
    (46003, 46003, 'small', null, interval '-1 hour')
  ) parts (first, last, tenant, gate, due), generate_series(first, last) n;
  analyze`);

/** A call's reply, and how many rows of jobs it read. */
async function measured(call: string) {
  const { client, end } = await session(db.directUrl, 'begin');
  const [{ reply }] = (await client.query(`select pgqueue.${call} as reply`)).rows;
  const { rows } = await client.query(
    `select sum(seq_tup_read + idx_tup_fetch)::integer as read from pg_stat_xact_user_tables
     where relname in ('job', 'dead_job')`,
  );
  await end();
  return { reply, read: rows[0].read };
}

test.each([{}, { oldestFirst: true }])(
  'a page of dead jobs reads only that page: %j',
  async (order) => {
    const filter = JSON.stringify({ queue: 'q1', states: ['dead'], ...order });
    expect((await measured(`list_jobs('${filter}', null, 50)`)).read).toBeLessThan(1000);
  },
);

test('the state of a job with no ordering key costs no look-up of a line', async () => {
  const { client, end } = await session(db.directUrl, `begin; set local track_functions = pl`);
  await client.query(`select pgqueue.read_stats('q0')`);
  const { rows } = await client.query('select funcname from pg_stat_xact_user_functions');
  await end();
  expect(rows).toContainEqual({ funcname: 'sample_waiting' });
  expect(rows).not.toContainEqual({ funcname: 'first_place' });
});

test('grouping dead jobs reads only the newest', async () => {
  expect((await measured(`group_dead_jobs('q1', null, null, '{}')`)).read).toBeLessThan(11_000);
});

test.each([
  ['dead', 30],
  ['scheduled', 2],
])('a small group’s %s jobs are listed page by page, past no others', async (state, total) => {
  const filter = JSON.stringify({ queue: 'q0', group: 'small', states: [state] });
  const ids: number[] = [];
  let next = null;
  do {
    const cursor = next && `'${JSON.stringify(next)}'`;
    const { reply, read } = await measured(`list_jobs('${filter}', ${cursor}, 12)`);
    expect(read).toBeLessThan(200);
    ids.push(...reply.jobs.map(({ id }) => Number(id)));
    ({ next } = reply);
  } while (next);
  expect(new Set(ids).size).toBe(total);
  expect(ids).toEqual(ids.toSorted((a, b) => (state === 'dead' ? b - a : a - b)));
});

test('counts are exact up to 20,000, or marked as estimates above 2,000 once time is up', async () => {
  const count = async (deadline: string) =>
    (await db.query(`select to_json(s) from pgqueue.count_queues('{q0}', $1) s`, [deadline]))[0]
      .to_json;
  expect(await count('infinity')).toMatchObject({
    scheduled: 6002,
    dead: 15_000,
    exact_up_to: 20_000,
  });
  const hurried = await count('-infinity');
  expect(hurried).toMatchObject({ blocked: 0, exact: false, exact_up_to: 2000 });
  for (const [state, jobs] of Object.entries({ ready: 40_000, scheduled: 6002, dead: 15_000 })) {
    expect(Math.abs(hurried[state] / jobs - 1)).toBeLessThan(0.35);
  }
});

test('the most delayed group is found in a large backlog, or else the reply says that it may not be', async () => {
  const { reply } = await measured(`busiest_groups('q0')`);
  expect(reply).toMatchObject({
    isSampled: true,
    groups: expect.arrayContaining([expect.objectContaining({ group: 'large' })]),
  });
  const fronts = (deadline: string) =>
    db.query(`select name from pgqueue.group_fronts('q0', $1)`, [deadline]);
  expect(await fronts('infinity')).toEqual([{ name: 'large' }, { name: 'small' }]);
  expect(await fronts('-infinity')).toEqual([{ name: 'large' }, { name: null }]);
  expect(!reply.hasEveryLag || reply.groups[1].lagMs >= 3_600_000).toBe(true);
});

describe('with many ordering keys', () => {
  beforeAll(async () => {
    const { queue, close } = await startApp(db);
    await queue.enqueueMany(
      'lined',
      times(5000, (n) => ({ payload: n, orderingKey: `key ${n % 4100}` })),
    );
    await queue.enqueueMany(
      'single',
      times(30_000, (n) => ({ payload: n, orderingKey: `key ${n}` })),
    );
    await queue.enqueue('q0', 1, { group: 'ordered', orderingKey: 'only' });
    await queue.enqueue('q0', 1, { group: 'timed', delay: '1h' });
    await close();
    await db.query(`
      update pgqueue.job set run_at = now() - interval '1 day' where group_key in ('ordered', 'timed')`);
  });

  test('the longest wait behind a key is found from a few rows', async () => {
    await db.query(
      `update pgqueue.job set run_at = run_at - interval '1 hour' where queue = 'lined' and payload::text = '4999'`,
    );
    const { reply, read } = await measured(`slowest_line('lined')`);
    expect(reply).toContain('key 899');
    expect(read).toBeLessThan(300);
  });

  test('a small count that comes from a sample is marked as an estimate', async () => {
    const { reply } = await measured('survey_queues()');
    const shown = (name, state) =>
      jobCount(
        reply.filter(({ queue }) => queue === name),
        state,
      );
    expect(shown('lined', 'blocked')).toMatch(/^~[1-9]/);
    expect(shown('single', 'blocked')).toBe('~0');
    expect(shown('single', 'dead')).toBe('0');
    expect(shown('q0', 'blocked')).toBe('0');
  });

  test('the overview looks into a bounded number of lines', async () => {
    const { client, end } = await session(db.directUrl, `begin; set local track_functions = pl`);
    const { rows } = await client.query(
      `select ready::integer from pgqueue.count_queues('{single}', now() + interval '1 hour')`,
    );
    const counted = await client.query(
      'select funcname, calls::integer from pg_stat_xact_user_functions',
    );
    await end();
    const calls = Object.fromEntries(counted.rows.map(({ funcname, calls }) => [funcname, calls]));
    expect(calls.first_place).toBeLessThan(3500);
    expect(calls.count_waiting).toBe(1);
    expect(Math.abs(rows[0].ready / 30_000 - 1)).toBeLessThan(0.35);
  });

  test('a large backlog does not hide a group whose ready job is still behind its gate', async () => {
    const { groups } = (await measured(`busiest_groups('q0')`)).reply;
    const delayed = groups.filter(({ lagMs }) => lagMs >= 86_400_000);
    expect(delayed.map(({ group }) => group).sort()).toEqual(['ordered', 'timed']);
    expect(delayed.every(({ ready }) => ready > 0)).toBe(true);
  });
});
