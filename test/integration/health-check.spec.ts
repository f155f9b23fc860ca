import { type Job, QueueAdmin } from 'nestjs-pg-queue';
import {
  brokenInvariants,
  checkDatabase,
  createDatabase,
  gate,
  session,
  times,
  until,
} from '../support/index.js';
import { handler, jobReaches, startApp } from '../support/nest-app.js';
import { cliFor } from './cli-harness.js';

const db = await createDatabase();
const release = gate();
const { app, queue } = await startApp(db, {
  providers: [
    handler('done', () => undefined),
    handler('held', () => release, { globalConcurrency: 5 }),
    handler('parent', (job: Job) => job.children('parts', [{ queue: 'idle', payload: 1 }])),
    handler('waiting', (job: Job) => job.receive('answer')),
  ],
});
const admin = app.get(QueueAdmin);
afterAll(() => release.open());

const put = async (name: string, state: string, options = {}) => {
  const { id } = await queue.enqueue(name, 'a secret', options);
  await jobReaches(admin, id, state);
  return id;
};

// One job in each state that an invariant speaks of.
const done = await put('done', 'completed', { tags: ['a'], unique: { key: 'secret', for: '1h' } });
const running = await put('held', 'running', { orderingKey: 'secret' });
const second = await put('held', 'blocked', { orderingKey: 'secret' });
const parent = await put('parent', 'blocked');
const [{ id: child }] = (await admin.listJobs({ parent })).jobs;
const waiting = await put('waiting', 'blocked');
const ready = await put('idle', 'ready');
const flow = await queue.enqueueFlow({
  first: { queue: 'idle', payload: 1 },
  last: { queue: 'idle', payload: 1, after: ['first'] },
});
await put('read', 'ready');
const [{ id: read }] = await db.query(`select id from pgqueue.read_jobs('read', '1h')`);

const remove = (id) => `delete from job where id = ${id}`;
const lockRequest = (n) => `insert into lock_request values (${n}, ${n}, now(), 0, true, 'secret')`;

/** For each invariant: the job that it must name, and SQL that breaks it. */
const BREAKS: [invariant: string, jobId: unknown, sql: string][] = [
  ['job_is_stored_once', ready, `update ended_job set id = ${ready} where id = ${done}`],
  ['next_id_is_unused', '999999', `update job set id = 999999 where id = ${ready}`],
  ['archived_job_expires', done, 'delete from archive_batch'],
  ['job_data_has_job', done, `delete from ended_job where id = ${done}`],
  ['held_key_expires', done, `update key_hold set expires_at = 'infinity'`],
  ['running_job_has_claim', running, 'delete from claim'],
  ['running_job_has_lease', running, 'delete from process'],
  [
    'offer_is_unused',
    running,
    `insert into offer select ticket, now(), 0, process_id, 2, 1, queue, '', '', '' from claim where process_id > 0`,
  ],
  ['running_job_has_lease', read, 'delete from receipt'],
  [
    'stopped_worker_is_gone',
    null,
    `insert into policy (queue, group_key, declared) values ('made', '', '{"isTransient": true}')`,
  ],
  ['line_has_head', second, `${remove(running)}; delete from order_hint`],
  ['only_head_may_run', second, `update job set gate = null, line_place = 0 where id = ${second}`],
  ['gate_fits', ready, `update job set gate = 'order' where id = ${ready}`],
  ['follower_has_predecessor', ready, `update job set gate = 'key' where id = ${ready}`],
  ['running_count_fits', null, `update queue_state set running_total = 3, recount_at = 'infinity'`],
  ['blocked_job_has_cause', flow.last, remove(flow.first)],
  ['flow_counts_fit', flow.first, 'update flow set unfinished = 1'],
  ['flow_counts_fit', flow.last, 'update flow_node set waiting_for = waiting_for + 1'],
  ['flow_counts_fit', flow.last, remove(flow.last)],
  ['parked_job_has_wait', waiting, 'delete from wait'],
  ['child_counts_fit', parent, `delete from job where parent_id = ${parent}`],
  ['journal_has_order', waiting, `update step set state = 'done' where job_id = ${waiting}`],
  [
    'job_knows_its_undo',
    waiting,
    `update step set compensation = 'pending' where job_id = ${waiting}`,
  ],
  ['undoing_counts_fit', parent, 'update child_count set undoing = 1'],
  [
    'undo_follows_children',
    ready,
    `update job set compensates_id = ${parent} where id = ${ready}; delete from job_hint`,
  ],
  ['undone_job_has_no_live_child', child, `insert into compensation values (${parent}, ${ready})`],
  [
    'message_has_taker',
    done,
    `insert into message (job_id, name, payload, or_options) values (${done}, 'go', '1', '{}')`,
  ],
  ['workflow_data_has_job', parent, remove(parent)],
  ['shared_value_is_one_line', null, `insert into shared_value values (null, 'secret', '')`],
  ['hit_count_fits', null, `insert into hit_count values (1, now(), null, now(), 3, '{}', '{}')`],
  ['first_request_holds_lock', null, `${lockRequest(1)}; ${lockRequest(2)}`],
  ['lock_request_has_lease', null, lockRequest(1)],
];

test('a healthy database gives no row, also to a transaction that may not write', async () => {
  expect(await db.query('begin read only; select * from pgqueue.check()')).toEqual([]);
});

test.each(BREAKS)('%s is seen to break (case %#)', async (invariant, job_id, sql) => {
  // The lock keeps the app from the rows. The transaction never commits.
  const { client, end } = await session(
    db.directUrl,
    `begin; select pg_advisory_xact_lock(hashtext('pgqueue:queue'), hashtext('held'));
     set local search_path = pgqueue; ${sql}; reset search_path`,
  );
  const { rows } = await client.query('select * from pgqueue.check()').finally(end);
  const sentence = expect.stringMatching(/^[A-Z].*\.$/);
  expect(rows).toContainEqual({ invariant, job_id, detail: sentence, advice: sentence });
  expect(JSON.stringify(rows)).not.toContain('secret');
});

test('every invariant is broken above, and shares the snapshot of its caller', async () => {
  const invariants = await db.query(
    `select substr(proname, 8) as name, provolatile = 's' as "isStable" from pg_proc
     where pronamespace = 'pgqueue'::regnamespace and starts_with(proname, 'broken_') order by 1`,
  );
  const names = [...new Set(BREAKS.map(([name]) => name))].sort();
  expect(invariants).toEqual(names.map((name) => ({ name, isStable: true })));
});

test('doctor and the rig report what is broken, and doctor says what to do', async () => {
  const cli = cliFor(db.directUrl);
  await db.query(`insert into pgqueue.job_tag select 'lost', -n from generate_series(1, 7) n`);
  const { code, stdout } = await cli.run('doctor', '--strict');
  await expect(checkDatabase(db.directUrl)).rejects.toThrow(/gave 7 rows[^]*job_data_has_job/);
  await db.query(`delete from pgqueue.job_tag where tag = 'lost'`);
  expect(code).toBe(3);
  expect(stdout).toMatch(
    /job_data_has_job is broken. Cases: 7.\n( {2}Job -\d: .*"job_tag".\n){5} .*Delete them/,
  );
  expect(await cli.json('doctor')).toMatchObject({ brokenInvariants: [] });
});

test('a busy database gives no row', async () => {
  const busy = await createDatabase();
  const { queue } = await startApp(busy, {
    providers: [
      handler('leaf', () => undefined, { globalConcurrency: 4 }),
      handler('parent', (job: Job) => job.children('parts', [{ queue: 'leaf', payload: 1 }])),
    ],
  });
  const seen = [];
  let isWorking = true;
  const checking = (async () => {
    while (isWorking) seen.push(await brokenInvariants(busy));
  })();
  while (seen.length < 15) {
    await Promise.all(
      times(10, (n) => [
        queue.enqueue('leaf', n, { orderingKey: `key ${n % 3}`, tags: ['a'], keepFor: 0 }),
        queue.enqueue('parent', n, { group: `group ${n % 2}` }),
        queue.enqueueFlow({
          first: { queue: 'leaf', payload: n },
          last: { queue: 'leaf', payload: n, after: ['first'] },
        }),
      ]).flat(),
    );
    await until(async () => (await busy.query('select from pgqueue.job')).length < 20);
  }
  isWorking = false;
  await checking;
  expect(seen.flat()).toEqual([]);
});
