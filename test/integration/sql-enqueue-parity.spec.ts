import fc from 'fast-check';
import { createDatabase, openPool } from '../support/index.js';
import { startApp } from '../support/nest-app.js';

const db = await createDatabase();
const { queue } = await startApp(db, { schema: 'typescript' });
await (await startApp(db, { schema: 'sql' })).close();
// Only one schema has a running app, whose maintenance would admit a job before it is compared.
await db.query(`
  create or replace function typescript.tend_idle_queues(p_deadline timestamptz) returns boolean
  language sql as 'select false'`);
const pool = openPool(db.url, 1);

async function stored(schema: string, id: string) {
  const { rows } = await pool.query(
    `select j.*, payload::text, t.key as throttle,
       extract(epoch from t.expires_at - created_at) as throttle_for,
       extract(epoch from run_at - created_at) as delay, extract(epoch from run_at) as at
     from ${schema}.job j left join ${schema}.throttle t on t.job_id = j.id where j.id = $1`,
    [id],
  );
  await pool.query(`delete from ${schema}.job; delete from ${schema}.throttle`);
  const { id: _, created_at, run_at, ...job } = rows[0];
  return job;
}

/** What each side makes of one call: the stored job, or the refusal. */
async function both(name: string, payload: unknown, options: any) {
  const describe = async (schema: string, id: string) => {
    const { delay, at, ...job } = await stored(schema, id);
    return { job: { ...job, start: options?.runAt && Number(delay) > 0 ? at : delay } };
  };
  const typescript: any = await queue.enqueue(name, payload, options).then(
    ({ id }) => describe('typescript', id),
    ({ code, message }) => ({ code, message }),
  );
  const values = [name, JSON.stringify(payload), JSON.stringify(options)];
  const sql: any = await pool.query('select sql.enqueue($1, $2, $3) as id', values).then(
    ({ rows }) => describe('sql', rows[0].id),
    ({ detail, message }) => ({ code: detail, message }),
  );
  return { typescript, sql };
}

async function expectSame(name: string, payload: unknown, options: unknown) {
  const { typescript, sql } = await both(name, payload, options);
  expect([sql.code, sql.job]).toEqual([typescript.code, typescript.job]);
  return sql.code ?? 'accepted';
}

const junk = fc.constantFrom(null, true, [], {}, '', ' ', -1, 0.5, 1e300, 'a\0', '\ud83d', ['1s']);
const orJunk = (arbitrary: fc.Arbitrary<unknown>) =>
  fc.oneof({ arbitrary, weight: 12 }, { arbitrary: junk, weight: 1 });
const joined = (...parts: string[][]) =>
  fc.tuple(...parts.map((part) => fc.constantFrom(...part))).map((all) => all.join(''));

const UNITS =
  'ms msec msecs millisecond milliseconds s sec secs second seconds m min mins minute minutes h hr ' +
  'hrs hour hours d day days w week weeks y yr yrs year years S Min mo';
const duration = orJunk(
  fc.oneof(
    joined(
      ['0', '-0', '1', '30', '1.1', '.5', '0.0004', '2.0005', '100', '101', '1.', '-1', '1e3'],
      ['', '', ' ', '  '],
      ['', ...UNITS.split(' ')],
    ),
    fc.constantFrom(0, 1, 0.2, 1500.5, 3_155_760_000_000, 3_155_760_000_001),
    fc.nat(),
  ),
);
const time = joined(
  ['2101-', '2104-', '2400-', '1999-', '9999-', '0001-', '0000-'],
  ['01-01', '02-28', '02-29', '12-31', '12-31', '06-15', '04-31', '13-01', '01-00'],
  ['T00:00', 'T09:30:15', 'T23:59:59.9999', 'T12:00:00.5', 'T24:00', 'T24:00:01', 'T10:00:60'],
  ['Z', 'Z', '+00:00', '-05:30', '+23:59', '-00:45', '+24:00', '+02', ''],
);
const key = orJunk(
  fc.oneof(
    fc.string({ unit: 'grapheme', minLength: 1 }),
    fc.constantFrom("o'; --", '"\\', 'é'.repeat(250), 'é'.repeat(250) + 'x'),
  ),
);
const OPTIONS = {
  delay: duration,
  runAt: orJunk(time),
  priority: orJunk(fc.oneof(fc.integer({ min: -32770, max: 32770 }), fc.constant('1'))),
  maxAttempts: orJunk(fc.constantFrom(0, 1, 7, 1e9, 1e9 + 1)),
  keepFor: duration,
  unique: key,
  debounce: orJunk(fc.record({ key, wait: duration }, { requiredKeys: ['key'] })),
  throttle: orJunk(fc.record({ key, window: duration }, { requiredKeys: ['window'] })),
  orderingKey: key,
  group: key,
  meta: orJunk(
    fc.oneof(
      fc.dictionary(fc.string(), orJunk(fc.string({ unit: 'grapheme' })), { maxKeys: 3 }),
      fc.constantFrom({ ab: 'é'.repeat(4095) }, { abc: 'é'.repeat(4095) }),
    ),
  ),
};
const options = fc
  .subarray(Object.keys(OPTIONS), { maxLength: 3 })
  .chain((names) => fc.record(Object.fromEntries(names.map((name) => [name, OPTIONS[name]]))));

async function compareMany(cases: fc.Arbitrary<[string, unknown, unknown]>, numRuns: number) {
  const verdicts = { accepted: 0, refused: 0 };
  await fc.assert(
    fc.asyncProperty(cases, async (call) => {
      verdicts[(await expectSame(...call)) === 'accepted' ? 'accepted' : 'refused']++;
    }),
    { seed: 20, numRuns },
  );
  expect(Math.min(verdicts.accepted, verdicts.refused)).toBeGreaterThan(numRuns / 8);
}

test('SQL and TypeScript accept, refuse and store the same jobs', () => {
  const name = fc.constantFrom('mail', 'mail', "Ünï 'x'", 'é'.repeat(100));
  const payload = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constant({ text: '\0 \ud83d' }));
  return compareMany(fc.tuple(name, payload, options), 400);
});

test.each([
  ['delay', duration],
  ['runAt', time],
])('SQL and TypeScript read %s alike', (name, value) => {
  const option = fc.record({ [name]: value });
  return compareMany(fc.tuple(fc.constant('mail'), fc.constant(1), option), 200);
});

const nested = (depth: number) => JSON.parse(`${'['.repeat(depth)}"\\u0000"${']'.repeat(depth)}`);

test.each([
  ['accepted', 'mail', () => nested(1000)],
  ['accepted', 'mail', () => ['['.repeat(2000), '\\u', ...Array(2000).fill({})]],
  ['INVALID_PAYLOAD', 'mail', () => nested(1001)],
  ['accepted', 'mail', () => 'x'.repeat(2 ** 24 - 2)],
  ['PAYLOAD_TOO_LARGE', 'mail', () => 'x'.repeat(2 ** 24 - 1)],
  ['INVALID_PAYLOAD', 'mail', () => undefined],
  ['INVALID_NAME', '', () => 1],
  ['INVALID_NAME', null, () => 1],
  ['INVALID_NAME', 'é'.repeat(100) + 'x', () => 1],
])('at the limits, both say %s (%#)', async (verdict, name, payload) => {
  expect(await expectSame(name, payload(), {})).toBe(verdict);
});

test.each([
  { throttle: { key: 'k', period: 1 } },
  { debounce: 'k' },
  { throttle: { key: 'k', window: 0 } },
  { delay: 'soon' },
  { delay: 'postgres://user:secret@host' },
  { priority: 1.5 },
  { group: null },
  { meta: { id: 7 } },
  { unique: 'k', debounce: { key: 'k', wait: 1 } },
  [],
])('%j is refused in the same words', async (options) => {
  const { typescript, sql } = await both('mail', 1, options);
  expect(sql).toEqual({ code: 'INVALID_OPTION', message: typescript.message });
});

test('both know the same options', async () => {
  const { typescript, sql } = await both('mail', 1, { somethingElse: 1 });
  expect(sql.message).toBe(typescript.message.replace(', manager', ''));
});
