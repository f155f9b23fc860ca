import { migrate, migrationScript } from '@pg-queue/queue';
import { MigrationScript } from '../../packages/queue/src/store/schema/migration-script.js';
import { ROUTINES_CHECKSUM } from '../../packages/queue/src/store/schema/sql-source.js';
import { createDatabase, session } from '../support/index.js';
import { describeSchema } from '../upgrade/catalog.js';
import { connect, migratedDatabase } from './maintenance-harness.js';

/** The script of a build that has more functions, and more views. */
function buildWith(checksum: string, functions: string, views: Record<string, string> = {}) {
  let script = migrationScript('pgqueue')
    .replaceAll(ROUTINES_CHECKSUM, checksum)
    .replace('$functions$\n', (start) => `${start}${functions};\n`);
  for (const [name, select] of Object.entries(views)) {
    const view = `['${name}', 'create or replace view pgqueue.${name} as ${select}'], `;
    script = script
      .replace('v_views text[] := array[', (start) => start + view)
      .replace('"views":[', (start) => `${start}"${name}",`);
  }
  return script;
}

const sample = (head: string, body = '1') =>
  `create or replace function pgqueue.sample${head} language sql as 'select ${body}'`;

const FIRST = sample('(a int default 0) returns int');
const SAMPLES = `select pg_get_function_arguments(oid) as arguments, pg_get_function_result(oid) as result,
  proacl::text from pg_proc where proname ~ '^(sample$|retired_)' and pronamespace = 'pgqueue'::regnamespace`;

test('functions and views that left the source are dropped', async () => {
  const db = await createDatabase();
  await db.query(buildWith('first', FIRST, { report: 'select pgqueue.sample()' }));
  await migrate(connect(db.url).database);
  expect(await describeSchema(db)).toEqual(await describeSchema(await migratedDatabase()));
});

test.each([
  ['return type', 'a integer DEFAULT 0', 'bigint'],
  ['argument name', 'b integer DEFAULT 0', 'integer'],
  ['default', 'a integer', 'integer'],
  ['list of arguments', 'a integer, b text', 'integer'],
])('a function with another %s replaces the old one, with its grants', async (_, args, result) => {
  const db = await createDatabase();
  await db.query(buildWith('first', FIRST));
  await db.query(`revoke all on function pgqueue.sample from public;
    grant execute on function pgqueue.sample to pg_monitor with grant option`);
  const [{ proacl }] = await db.query(SAMPLES);
  await db.query(buildWith('second', sample(`(${args}) returns ${result}`)));
  expect(await db.query(SAMPLES)).toEqual([{ arguments: args, result, proacl }]);
});

test("a user's view outlives a change to a function beneath our view", async () => {
  const db = await createDatabase();
  const views = { report: 'select pgqueue.sample()::int' };
  await db.query(buildWith('first', FIRST, views));
  await db.query('create view mine as table pgqueue.report');
  await db.query(buildWith('second', sample('() returns bigint', '2'), views));
  expect(await db.query('table mine')).toEqual([{ sample: 2 }]);
});

test('a view with other columns replaces the old one, with its grants and options', async () => {
  const db = await createDatabase();
  await db.query(buildWith('first', FIRST, { report: 'select 1 as a' }));
  await db.query(`grant select on pgqueue.report to pg_monitor;
    alter view pgqueue.report set (security_barrier)`);
  const settings = `select relacl::text, reloptions from pg_class where relname = 'report'`;
  const before = await db.query(settings);
  await db.query(buildWith('second', FIRST, { report: 'select true as b' }));
  expect(await db.query('table pgqueue.report')).toEqual([{ b: true }]);
  expect(await db.query(settings)).toEqual(before);
});

test("a user's view on a function that must go is named, and nothing changes", async () => {
  const db = await createDatabase();
  await db.query(buildWith('first', FIRST));
  await db.query('create view mine as select pgqueue.sample()');
  const before = await describeSchema(db);
  await expect(migrate(connect(db.url).database)).rejects.toMatchObject({
    code: 'SCHEMA_MISMATCH',
    message: expect.stringMatching(/view mine depends on.*create them again/),
  });
  expect(await describeSchema(db)).toEqual(before);
});

test('the migrator compiles nothing, however costly a large catalog makes its queries look', async () => {
  const db = await createDatabase();
  const log = [];
  const { client } = await session(
    db.directUrl,
    `set jit_above_cost = 1000; load 'auto_explain';
     set auto_explain.log_min_duration = 0; set auto_explain.log_nested_statements = on;
     set auto_explain.log_level = warning`,
  );
  client.on('notice', ({ message }) => log.push(message));
  const script = new MigrationScript('pgqueue', 1000);
  await client.query(script.whole());
  await client.query(script.readState(null));
  expect(log.filter((plan) => plan.includes('CTE relation'))).toHaveLength(2);
  expect(log.filter((plan) => plan.includes('JIT:'))).toHaveLength(0);
  expect((await client.query('show jit')).rows).toEqual(await db.query('show jit'));
});
