import { join } from 'node:path';
import { type Job } from 'nestjs-pg-queue';
import { migrate, migrationScript } from '@pg-queue/queue';
import { TABLES } from '../../packages/queue/src/store/schema/migration-files.js';
import {
  createDatabase,
  ensurePostgres,
  psql,
  query,
  run,
  session,
  startCluster,
  until,
} from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';
import { describeSchema } from '../upgrade/catalog.js';
import { cliFor } from './cli-harness.js';
import { connect, insertJobs, migratedDatabase, OLD_SNAPSHOT } from './maintenance-harness.js';

const reference = await migratedDatabase();
const fresh = await describeSchema(reference);
const providers = [handler('echo', (job: Job) => job.payload)];

async function expectWorking(db, options = {}) {
  const { queue, close } = await startApp(db, { providers, ...options });
  expect(await queue.result((await queue.enqueue('echo', 'caf\u00e9')).id)).toBe('caf\u00e9');
  await close();
}

const mismatch = (message: RegExp) => ({
  code: 'SCHEMA_MISMATCH',
  message: expect.stringMatching(message),
});

describe('what a restore or a test suite leaves', () => {
  test('a dump of the schema boots, with or without migrating', async () => {
    const pgDump = join(await ensurePostgres(), 'pg_dump');
    const { stdout } = await run(pgDump, ['--schema-only', '--no-comments', reference.directUrl]);
    const db = await createDatabase();
    await psql(db.directUrl, stdout);
    await expectWorking(db, { migrate: false });
    await expectWorking(db);
    expect(await db.query('table pgqueue.installed')).toEqual(
      await reference.query('table pgqueue.installed'),
    );
  });

  test.each([
    ['truncating every table', `truncate ${TABLES.map((name) => `pgqueue.${name}`)}`],
    ['dropping every table', `drop table ${TABLES.map((name) => `pgqueue.${name}`)} cascade`],
    ['dropping the table installed', 'drop table pgqueue.installed cascade'],
    ['dropping a view', 'drop view pgqueue.jobs cascade'],
    ['dropping an index', 'drop index pgqueue.job_dedupe'],
    ['restoring the row of an older release', `update pgqueue.installed set revision = 1`],
  ])('a boot mends the schema after %s', async (_, sql) => {
    const db = await migratedDatabase();
    await db.query(sql);
    await expectWorking(db);
    expect(await describeSchema(db)).toEqual(fresh);
    expect(await db.query('table pgqueue.installed')).toEqual(
      await reference.query('table pgqueue.installed'),
    );
  });

  test('a renamed schema gets functions that use its new name', async () => {
    const db = await migratedDatabase();
    await db.query('alter schema pgqueue rename to moved');
    await expectWorking(db, { schema: 'moved' });
  });

  test('a dropped function is named, and the advice mends it', async () => {
    const db = await migratedDatabase();
    await db.query('drop function pgqueue.record_outcomes');
    await expect(startApp(db, { migrate: false })).rejects.toMatchObject(
      mismatch(/lacks record_outcomes.*pg-queue migrate/),
    );
    expect(await cliFor(db.url).json('migrate')).toMatchObject({ migrated: true });
    expect(await describeSchema(db)).toEqual(fresh);
  });

  test('a boot leaves an edited function, and the command puts it back', async () => {
    const db = await migratedDatabase();
    await db.query(`create or replace function pgqueue.epoch_ms(p_time timestamptz) returns bigint
      language sql as 'select 0'`);
    expect(await migrate(connect(db.url).database)).toBe(false);
    expect(await cliFor(db.url).json('migrate')).toMatchObject({ migrated: true });
    expect(await describeSchema(db)).toEqual(fresh);
  });

  test('a lost table is refused, with advice that works', async () => {
    const db = await migratedDatabase();
    await db.query('drop table pgqueue.step cascade');
    const error = await startApp(db).catch((error) => error);
    expect(error).toMatchObject(mismatch(/has lost the tables step\./));
    await expect(db.query(migrationScript('pgqueue'))).rejects.toThrow(error.message);
    await db.query(/"(drop table .*)"/.exec(error.message)[1]);
    await expectWorking(db);
  });
});

describe("a user's object with one of our names", () => {
  test.each([
    ['job', 'create table job (id int)'],
    ['installed', 'create table installed (id int)'],
    ['jobs', 'create view jobs as select 1::bigint as id'],
    ['job_ready', 'create table mine (id int); create index job_ready on mine (id)'],
    ['hash_of', `create function hash_of(p_queue text) returns bigint language sql as 'select 1'`],
  ])('%s is refused by name, and left as it is', async (name, sql) => {
    const db = await createDatabase();
    await db.query(sql);
    const before = await describeSchema(db, 'public');
    await expect(startApp(db, { schema: 'public' })).rejects.toMatchObject(
      mismatch(new RegExp(`\\b${name}\\b.*a schema of its own`)),
    );
    expect(await describeSchema(db, 'public')).toEqual(before);
  });
});

describe('an index on a large table', () => {
  /** Starts to migrate, and returns once the build waits for an open transaction's enqueue. */
  async function heldBuild() {
    const db = await migratedDatabase();
    await db.query(`${insertJobs(20_000)}; drop index pgqueue.job_gated`);
    const writer = await session(db.directUrl, `begin; select pgqueue.enqueue('echo', '1')`);
    const migrating = migrate(connect(db.url).database).catch((error) => error);
    const { pid } = await until(async () => {
      const builds = await db.query(`select pid from pg_stat_progress_create_index
        where datname = current_database() and phase like 'waiting for writers%'`);
      return builds[0];
    });
    return { db, writer, migrating, pid };
  }

  test('is built once by many processes, and blocks no enqueue', async () => {
    const { db, writer, migrating } = await heldBuild();
    const indexId = `select 'pgqueue.job_gated'::regclass::oid`;
    const begun = await db.query(indexId);
    const others = [1, 2, 3].map(() => migrate(connect(db.url).database));
    await db.query(`select pgqueue.enqueue('echo', '2')`);
    await writer.end();
    await Promise.all(others);
    expect(await migrating).toBe(true);
    expect(await db.query(indexId)).toEqual(begun);
    expect(await describeSchema(db)).toEqual(fresh);
  });

  test("that outlasts the role's statement_timeout is built by following the advice", async () => {
    const db = await migratedDatabase();
    await db.query(`${insertJobs(20_000)}; drop index pgqueue.job_gated`);
    const writer = await session(db.directUrl, `begin; select pgqueue.enqueue('echo', '1')`);
    await db.query(`alter database ${db.name} set statement_timeout = '2s'`);
    const error = await migrate(connect(db.directUrl).database).catch((error) => error);
    expect(error).toMatchObject(mismatch(/job_gated.*PGOPTIONS/));
    await writer.end();

    const snapshot = await session(db.directUrl, OLD_SNAPSHOT);
    process.env.PGOPTIONS = /PGOPTIONS='(.*)'/.exec(error.message)[1];
    const migrating = cliFor(db.directUrl).json('migrate');
    delete process.env.PGOPTIONS;
    const outlasted = `select from pg_stat_progress_create_index join pg_stat_activity a using (pid)
      where a.datname = current_database() and query_start < now() - interval '2.2 s'`;
    await until(async () => (await db.query(outlasted)).length > 0);
    await snapshot.end();
    expect(await migrating).toMatchObject({ migrated: true });
  });

  test.each([
    ['terminate', 'OUTCOME_UNKNOWN'],
    ['cancel', 'SCHEMA_MISMATCH'],
  ])('is mended on the next try after pg_%s_backend', async (action, code) => {
    const { db, writer, migrating, pid } = await heldBuild();
    await db.query(`select pg_${action}_backend($1)`, [pid]);
    expect(await migrating).toMatchObject({ code });
    await writer.end();
    await expect(startApp(db, { migrate: false })).rejects.toMatchObject(
      mismatch(/lacks job_gated/),
    );
    expect(await migrate(connect(db.url).database)).toBe(true);
    expect(await describeSchema(db)).toEqual(fresh);
  });
});

describe('a database that is not a bare one', () => {
  test('every table has a replica identity', async () => {
    const lacking = await reference.query(`
      select relname from pg_class c
      where relnamespace = 'pgqueue'::regnamespace and relkind = 'r' and relreplident <> 'f'
        and not exists (
          select from pg_index where indrelid = c.oid
            and case relreplident when 'd' then indisprimary else indisreplident end
        )`);
    expect(lacking).toEqual([]);
  });

  test('the first boot works where all tables are published', async () => {
    const db = await createDatabase();
    await db.query('create publication everything for all tables');
    await expectWorking(db);
  });

  test('autovacuum truncates no TOAST table whose main table it leaves', async () => {
    const truncated = await reference.query(`
      select main.relname from pg_class main join pg_class toast on toast.oid = main.reltoastrelid
      where main.relnamespace = 'pgqueue'::regnamespace
        and 'vacuum_truncate=off' = any (main.reloptions)
        and ('vacuum_truncate=off' = any (toast.reloptions)) is not true`);
    expect(truncated).toEqual([]);
  });

  test('every kind of claim works when all functions have an empty search_path', async () => {
    const db = await migratedDatabase();
    const alters = await db.query(`
      select format('alter function %s set search_path = %L;', oid::regprocedure, '') as sql
      from pg_proc where pronamespace = 'pgqueue'::regnamespace`);
    await db.query(alters.map(({ sql }) => sql).join(''));
    const limits = { globalConcurrency: 2, groupRateLimit: { max: 100, per: '1s' } };
    const { queue, logs } = await startApp(db, {
      providers: [...providers, handler('limited', (job: Job) => job.payload, limits)],
    });
    const kinds = [{}, { priority: 1 }, { group: 'a', delay: 50 }, { orderingKey: 'a' }];
    const jobs = await Promise.all(
      ['echo', 'limited'].flatMap((name) => kinds.map((kind) => queue.enqueue(name, 1, kind))),
    );
    expect(await Promise.all(jobs.map(({ id }) => queue.result(id)))).toEqual(jobs.map(() => 1));
    await db.query(`select pgqueue.enqueue('read', '1', '{"group": "a"}')`);
    expect(await db.query(`select payload from pgqueue.read_jobs('read')`)).toEqual([
      { payload: 1 },
    ]);
    expect(logs.filter((line) => /SQLSTATE|up to date/.test(line))).toEqual([]);
  });

  test('a LATIN1 database boots', async () => {
    const { url } = await startCluster();
    await query(url, `create database latin encoding 'LATIN1' locale 'C' template template0`);
    const latin = Object.assign(new URL(url), { pathname: 'latin' }).href;
    await expectWorking({ url: latin, directUrl: latin });
  });
});

test('a running process stops taking jobs when a newer schema leaves it behind', async () => {
  const db = await createDatabase();
  const { queue, logs, close } = await startApp(db, { providers, lease: '3s' });
  await db.query('update pgqueue.installed set revision = 1000, oldest_supported_revision = 1000');
  await until(() => logs.some((line) => /SCHEMA_MISMATCH.*takes no more jobs/.test(line)));
  const { id } = await queue.enqueue('echo', 1);
  await expect(queue.result(id, { timeout: '1s' })).rejects.toThrow();
  await close();
  expect(await db.query('select attempt from pgqueue.jobs')).toEqual([{ attempt: 0 }]);
});
