import fc from 'fast-check';
import { session } from '../support/index.js';
import { migratedDatabase } from './maintenance-harness.js';

const db = await migratedDatabase();
const { client } = await session(db.directUrl, 'set search_path = pgqueue');
const value = async (text, values?) =>
  (await client.query({ text, values, rowMode: 'array' })).rows[0]?.[0];

// Each short way gets a switch, which makes it decline its work as it does for jobs that it cannot take.
for (const [name, decline] of [
  ['insert_simple', 'return null'],
  ['claim_plain', 'return'],
  ['end_plain_jobs', `ids := '{}'; return`],
  ['end_plain_job', 'return false'],
]) {
  const source = await value('select pg_get_functiondef($1::regproc)', [name]);
  const guard = `if current_setting('test.way', true) = 'main' then ${decline}; end if;`;
  await client.query(source.replace(/^begin$/m, `begin ${guard}`));
}

const worker = await value(`select register_process(3600000, 3600000, '{}', '[]')`);
const inSchema = `from pg_class where relnamespace = 'pgqueue'::regnamespace and relkind`;
const SET_SEQUENCES = `select setval(oid, $1) ${inSchema} = 'S'`;
// Transaction ids differ from one try to the next, and only a job's own id has a meaning.
const ALL_ROWS = await value(`
  select string_agg(format(
    'select %L || (jsonb_strip_nulls(to_jsonb(t)) - %L::text[])::text as entry from %1$I t', relname,
    array['next_xid', 'open_xids', case when relname !~ 'job$' then 'id' end]
  ), ' union all ') ${inSchema} = 'r'`);

const SAMPLES = {
  bigint: '7000000',
  boolean: 'true',
  integer: '2',
  smallint: '2',
  text: 'text',
  'text[]': '{text}',
  json: '1',
  jsonb: '[{}]',
  'timestamp with time zone': '2100-01-01',
};
/** From the catalog, so that a new column is tried at once. The others say where a job is, and whose. */
const COLUMNS: [string, string][] = await value(`
  select json_agg(array[attname::text, format_type(atttypid, null)] order by attname) from pg_attribute
  where attrelid = 'job'::regclass and attnum > 0 and not attisdropped
    and attname <> all ('{id,queue,queue_hash,process_id,ticket,gate}')`);

async function setColumn([name, type]: [string, string]) {
  expect(Object.keys(SAMPLES)).toContain(type);
  await client.query(`update job set ${name} = $1`, [SAMPLES[type]]);
}

const startedAt = Date.now();
const inHours = (text: string) =>
  text.replace(/\d{4}-\d\d-\d\dT[^"]+/g, (time) =>
    String(Math.round((Date.parse(time) - startedAt) / 3_600_000)),
  );

let step = 0;
/** Does `act` both ways from the same state, and compares its answers and every table. */
async function bothWays(act: (way: string) => Promise<unknown>) {
  const seen = [];
  step += 100;
  await client.query('savepoint before');
  for (const way of ['main', 'short']) {
    await client.query(`rollback to before; set local test.way = ${way}`);
    await client.query(SET_SEQUENCES, [step]);
    const answer = await act(way);
    const { rows } = await client.query({ name: 'rows', text: ALL_ROWS });
    seen.push({ answer, rows: rows.map(({ entry }) => inHours(entry)).sort() });
  }
  expect(seen[1]).toEqual(seen[0]);
  return seen[1]!.answer;
}

async function rolledBack(work: () => Promise<unknown>) {
  await client.query('begin');
  await work().finally(() => client.query('rollback'));
}

const enqueue = (options = {}, payload = '1') =>
  value(`select enqueue('q', $1::json, $2::json)`, [payload, options]);

const FROM_FRONT = { 0: { lanes: { '': [0, '0'] } } };
const claim = async ({ limit = 10, free = 10, keepMs = 3_600_000 } = {}) =>
  JSON.parse(
    await value(`select reply from claim_jobs_for($1, 1, 'q', $2, $3, 3, $4, $5, false, 0, 2)`, [
      ...[worker, limit, free, keepMs, FROM_FRONT],
    ]),
  );

const ALL_IDS = 'array(select id from job where process_id is not null order by id)';
const RESULTS = `(select jsonb_object_agg(id, '"paid"'::text) from job)`;
const ENDINGS = {
  outcome: () =>
    value(`select record_outcomes($1, '{1}', ${ALL_IDS}, ${RESULTS}, null, '{1}')`, [worker]),
  async batch() {
    const ids = await value(`select ${ALL_IDS}`);
    const tickets = ids.map(() => 1);
    await value(`select complete_batch($1, $2, $3, ${RESULTS}, null)`, [worker, ids, tickets]);
    await value(`select record_outcomes($1, '{1}', null, null, null, '{1}', $2)`, [worker, ids]);
  },
};

/** A job's options, one at a time. */
const EACH_OPTION = [
  ...[{ delay: '2h' }, { runAt: '2100-01-01T00:00:00Z' }, { deadline: '2h' }, { priority: 1 }],
  ...[{ maxAttempts: 1 }, { keepFor: 0 }, { meta: { a: 'b' } }, { tags: ['t'] }],
  ...[{ group: 'g' }, { orderingKey: 'k' }, { unique: { key: 'a', for: '1h' } }, { kind: 'k' }],
  ...[{ debounce: { key: 'a', wait: '2h' } }, { throttle: { key: 'a', window: '2h' } }],
];
const often = (usual, ...rare) =>
  fc.oneof({ arbitrary: fc.constant(usual), weight: 4 }, fc.constantFrom(...rare));
const options = fc.record({
  delay: often(undefined, '2h'),
  priority: often(undefined, -1, 1),
  maxAttempts: often(undefined, 1),
  keepFor: often(undefined, 0, '3h'),
  meta: often(undefined, { a: 'b' }),
  unique: often(undefined, 'a', { key: 'a', for: '1h' }, { key: 'a', replace: true }),
});
const rarely = often({}, { group: 'g' }, { orderingKey: 'k' }, { tags: ['t'] });
const job = fc.tuple(options, rarely).map(([some, more]) => ({ ...some, ...more }));
const jobs = fc.array(job, { minLength: 1, maxLength: 3 });
const check = (generator, numRuns, test, examples = []) =>
  fc.assert(
    fc.asyncProperty(generator, (given) => rolledBack(() => test(given))),
    { seed: 22, numRuns: numRuns + examples.length, examples: examples.map((one) => [one]) },
  );

test('enqueue_one and insert_simple store what the main way would, whatever had its key before', () =>
  check(
    fc.tuple(job, often('', 'run', 'end', 'cancel'), job),
    25,
    async ([earlier, past, next]) => {
      await enqueue(earlier);
      if (past) await claim();
      if (past === 'end') await ENDINGS.outcome();
      if (past === 'cancel') {
        await value('update job set must_compensate = true');
        await value(`select cancel_jobs(${ALL_IDS})`);
      }
      await bothWays(() => enqueue(next, '{"a": 1}'));
      const stored = `stored_options($1, 'test')`;
      const calls = {
        main: `enqueue_many('r', '[{"a": 1}]', jsonb_build_array(${stored}), null)`,
        short: `enqueue_one('r', '{"a": 1}', nullif(${stored}, '{}'), null)`,
      };
      for (const options of [earlier, next])
        await bothWays((way) => value(`select ${calls[way]}::jsonb - 'from'`, [options]));
    },
    [
      ...EACH_OPTION.map((options) => [{}, '', options]),
      ...[{ unique: 'a' }, { unique: { key: 'a', for: '1h' } }].flatMap((earlier) =>
        ['', 'run', 'end', 'cancel'].map((past) => [earlier, past, { unique: 'a' }]),
      ),
    ],
  ));

test('jobs with no options are stored as those with empty ones are', () =>
  check(
    fc.array(fc.json({ maxDepth: 1 }), { minLength: 1, maxLength: 3 }),
    5,
    (payloads) =>
      bothWays(async (way) => {
        const empty = way === 'main' ? JSON.stringify(payloads.map(() => ({}))) : null;
        const reply = await value(`select enqueue_many('q', $1, $2, null)`, [
          `[${payloads}]`,
          empty,
        ]);
        const stored = `select json_agg(payload::text order by id) from job`;
        const texts = await value(stored);
        // The tables are compared as jsonb, which refuses NUL.
        await value(`update job set payload = '1'`);
        return [JSON.parse(reply).ids, texts];
      }),
    [[' {"a":"\\u0000"} ', '"\\ud83d"']],
  ));

test('claim_plain takes what the main claim would', async () => {
  const RULES = [`paused_until = 'infinity'`, `overrides = '{"globalConcurrency": 1}'`];
  const size = fc.record({ limit: fc.integer({ min: 1, max: 3 }), free: fc.nat(2) });
  let shortClaims = 0;
  await check(
    fc.tuple(jobs, size, often(undefined, ...RULES), often(undefined, ...COLUMNS)),
    30,
    async ([given, size, rule, column]) => {
      for (const options of given) await enqueue(options);
      if (rule)
        await client.query(
          `insert into policy (queue, group_key) values ('q', ''); update policy set ${rule}`,
        );
      if (column) await setColumn(column);
      await bothWays(async () => {
        const [{ more, cut, nextInMs, suspects, limited, cursors }, taken] = await claim(size);
        if (limited === undefined) shortClaims++;
        const nextInHours = nextInMs && Math.round(nextInMs / 3_600_000);
        // Those two members are times.
        const jobs = taken.map((job) => job.filter((_, at) => at !== 2 && at !== 3));
        return { more, cut, nextInHours, suspects, jobs, cursor: more && cursors[0].lanes[''][1] };
      });
    },
    [
      ...COLUMNS.map((column) => [[{}], {}, undefined, column]),
      ...RULES.map((rule) => [[{}, {}], {}, rule, undefined]),
      ...[{ priority: -1 }, { priority: 1 }, { group: 'g' }, { orderingKey: 'k' }].map((other) => [
        [{ delay: '2h' }, other],
        {},
      ]),
    ],
  );
  expect(shortClaims).toBeGreaterThan(COLUMNS.length);
});

test.each(Object.keys(ENDINGS))('end_plain_jobs leaves what end_jobs would: %s', (ending) =>
  check(
    fc.tuple(jobs, often(3_600_000, 0), often(undefined, ...COLUMNS)),
    10,
    async ([given, keepMs, column]) => {
      for (const options of given) await enqueue(options);
      await claim({ keepMs });
      // A batch cannot complete a job that is already over.
      const isRefused = ending === 'batch' && ['cancelling', 'completion'].includes(column?.[0]);
      if (column && !isRefused) await setColumn(column);
      await bothWays(ENDINGS[ending]);
    },
    COLUMNS.map((column) => [[{}], 3_600_000, column]),
  ),
);

test("end_plain_job leaves what end_jobs would, and a read's last job takes its claim along", () =>
  check(
    fc.tuple(jobs, often(undefined, ...COLUMNS), often('"paid"', null), fc.boolean()),
    10,
    async ([given, column, result, isReversed]) => {
      for (const options of given) await enqueue(options);
      const receipts = await value(`select array(select receipt from read_jobs('q', '1 h', 3))`);
      if (column && column[0] !== 'cancelling') await setColumn(column);
      for (const receipt of isReversed ? receipts.reverse() : receipts)
        await bothWays(() => value('select complete_job($1, $2::json)', [receipt, result]));
      expect(await value('select count(*) from claim')).toBe('0');
    },
    [
      ...COLUMNS.map((column) => [[{}], column, '"paid"', false]),
      [[{}, {}, {}], ['handler_keep_ms', 'bigint'], null, true],
    ],
  ));

test('the short way out takes a plain job, and no column that the archive has is lost', () =>
  rolledBack(async () => {
    const shared: string[] = await value(`
      select json_agg(attname) from pg_attribute where attrelid = 'ended_job'::regclass`);
    for (const column of COLUMNS.filter(([name]) => shared.includes(name))) {
      const [name] = column;
      await client.query('savepoint clean');
      await enqueue();
      await claim();
      const end = `select cardinality(ids) from end_plain_jobs(${ALL_IDS}, null, null, null, true)`;
      await client.query('savepoint plain');
      expect(await value(end)).toBe(1);
      await client.query('rollback to plain');
      await setColumn(column);
      const before = await value(`select ${name}::text from job`);
      await ENDINGS.outcome();
      expect([name, await value(`select ${name}::text from ended_job`)]).toEqual([name, before]);
      await client.query('rollback to clean');
    }
  }));

test.each([1, 2])(
  'a job with no options is handed to version %i as take_jobs would',
  async (version) => {
    const listener = await session(
      db.directUrl,
      `select pg_advisory_lock(hashtext('pgqueue:session'), ${worker})`,
    );
    await rolledBack(async () => {
      const answer = await bothWays(async (way) => {
        await client.query(
          `insert into offer values (1, clock_timestamp(), 5, $1, 3, $2, 'q', 'me', 'channel', '')`,
          [worker, version],
        );
        const sql = `select enqueue_one('q', '{"a": "é"}', $1, 'me')`;
        const { ids, handOver } = JSON.parse(await value(sql, [way === 'main' ? '{}' : null]));
        const [, [id, attempt, , dueAt, payload, group, orderingKey, rest]] = JSON.parse(handOver);
        return [ids, id, attempt, dueAt, payload, group, orderingKey, rest?.version];
      });
      expect(answer).toContainEqual({ a: 'é' });
    }).finally(() => listener.end());
  },
);
