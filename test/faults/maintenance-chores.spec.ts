import {
  insertJobs,
  migratedDatabase,
  OLD_SNAPSHOT,
  startMaintenance,
} from '../integration/maintenance-harness.js';
import { session, startCluster, startPooler, type TestDatabase, until } from '../support/index.js';

// A server of its own: a writer in any other database would hold the horizon.
const cluster = await startCluster({ settings: { autovacuum: false } });

const one = async (db: TestDatabase, sql: string) =>
  Number(Object.values((await db.query(`select ${sql}`))[0]!)[0]);
const vacuums = (db: TestDatabase) => one(db, "pg_stat_get_vacuum_count('pgqueue.job'::regclass)");
const size = (db: TestDatabase, name: string) => one(db, `pg_relation_size('pgqueue.${name}')`);
const invalidIndexes = (db: TestDatabase) => one(db, 'count(*) from pg_index where not indisvalid');
const rebuilding = (db: TestDatabase) =>
  one(
    db,
    "count(*) from pg_stat_activity where query ~ '^/.*reindex' and wait_event_type = 'Lock'",
  );

async function churn(db: TestDatabase, count = 20_000) {
  await db.query(`${insertJobs(count)}; delete from pgqueue.job`);
  await until(() => one(db, "pg_stat_get_dead_tuples('pgqueue.job'::regclass)"));
}

async function someRounds({ rounds }: { rounds(): number }) {
  const from = rounds();
  await until(() => rounds() > from + 12);
}

test('a steady flow reuses the same space, with autovacuum off', async () => {
  const db = await migratedDatabase(cluster);
  const maintenance = await startMaintenance(db, { measureMs: Infinity });
  const sizes = [];
  for (let turn = 1; turn <= 6; turn++) {
    await db.query(`${insertJobs(10_000)}; delete from pgqueue.job`);
    await until(async () => (await vacuums(db)) >= turn);
    sizes.push(await one(db, "pg_total_relation_size('pgqueue.job')"));
  }
  expect(sizes.at(-1)).toBeLessThan(1.5 * sizes[0]!);
  expect(maintenance.logs).toEqual([]);
  await maintenance.stop();
});

test('through a pooler, nothing runs under an old snapshot, and all shrinks after it', async () => {
  const db = await migratedDatabase(cluster);
  const pooler = await startPooler(db.directUrl);
  const snapshot = await session(db.directUrl, OLD_SNAPSHOT);
  await churn(db);
  const index = await one(db, "'pgqueue.job_ready'::regclass::oid");
  const maintenance = await startMaintenance({ ...db, url: pooler.url });
  await someRounds(maintenance);
  expect(await vacuums(db)).toBe(0);
  expect(await one(db, "'pgqueue.job_ready'::regclass::oid")).toBe(index);
  expect(await size(db, 'job')).toBeGreaterThan(3e6);

  await snapshot.end();
  await until(async () => (await one(db, "pg_total_relation_size('pgqueue.job')")) < 200_000);
  expect(await invalidIndexes(db)).toBe(0);
  expect(maintenance.logs).toEqual([]);
  expect(maintenance.pool.totalCount).toBe(1);
  await maintenance.stop();
});

test('a backlog is not mistaken for bloat, even after a crash has reset the statistics', async () => {
  const db = await migratedDatabase(cluster);
  await db.query(`${insertJobs(40_000)}`);
  await db.query('select pg_stat_reset()');
  const index = await one(db, "'pgqueue.job_ready'::regclass::oid");
  const maintenance = await startMaintenance(db);
  await someRounds(maintenance);
  expect(await vacuums(db)).toBe(0);
  expect(await one(db, "'pgqueue.job_ready'::regclass::oid")).toBe(index);
  await maintenance.stop();
});

test('an open transaction on the table never makes an enqueue wait for a truncation', async () => {
  const db = await migratedDatabase(cluster);
  await churn(db);
  await db.query('vacuum pgqueue.job');
  await db.query('reindex table pgqueue.job');
  const reader = await session(db.directUrl, 'begin; lock pgqueue.job in access share mode');
  const maintenance = await startMaintenance(db);
  await until(() => one(db, "count(*) from pg_stat_progress_vacuum where phase ~ 'truncating'"));
  await db.query(`set lock_timeout = 500; ${insertJobs(1)}; delete from pgqueue.job`);
  await reader.end();
  await until(async () => (await size(db, 'job')) < 100_000);
  await maintenance.stop();
});

describe('a rebuild that meets an open transaction', () => {
  async function stalledRebuild(patienceMs: number) {
    const db = await migratedDatabase(cluster);
    await churn(db);
    // It holds no snapshot, so nothing shows beforehand that the rebuild will wait.
    const writer = await session(db.directUrl, 'begin; lock pgqueue.job in row exclusive mode');
    return { db, writer, maintenance: await startMaintenance(db, { patienceMs }) };
  }

  test('gives up, and later removes its leftovers and succeeds', async () => {
    const { db, writer, maintenance } = await stalledRebuild(200);
    await until(() => maintenance.logs.some((line) => line.includes('reindex')));
    expect(await invalidIndexes(db)).toBeGreaterThan(0);
    await writer.end();
    await until(async () => (await size(db, 'job_ready')) < 20_000 && !(await invalidIndexes(db)));
    await maintenance.stop();
  });

  test('is cancelled by a shutdown, which leaves the pool free to close', async () => {
    const { db, writer, maintenance } = await stalledRebuild(600_000);
    await until(() => rebuilding(db));
    await maintenance.stop();
    await until(async () => !(await rebuilding(db)));
    expect(maintenance.logs).toEqual([]);
    await writer.end();
  });
});
