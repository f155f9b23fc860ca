import { DatabaseHealth, type DatabaseThresholds } from '@pg-queue/queue';
import {
  connect,
  insertJobs,
  migratedDatabase,
  OLD_SNAPSHOT,
  startMaintenance,
} from '../integration/maintenance-harness.js';
import { createDatabase, query, session, startCluster, until } from '../support/index.js';

const cluster = await startCluster({
  settings: {
    max_prepared_transactions: 2,
    wal_level: 'logical',
    hot_standby_feedback: true,
    wal_receiver_status_interval: 1,
    autovacuum_naptime: '1d',
  },
});
const db = await migratedDatabase(cluster);
await db.query(`create role plain login; grant usage on schema pgqueue to plain;
  grant select on all tables in schema pgqueue to plain`);
const owner = new DatabaseHealth(connect(db.url).database);
const plain = new DatabaseHealth(connect(db.url.replace('postgres@', 'plain@')).database);

const AT_ONCE: DatabaseThresholds = {
  horizonAge: { warning: 0 },
  horizonTransactions: { warning: 0 },
};

/** The holder of a kind and the finding about it, once the report has them. */
function held(kind: string, health = owner) {
  return until(async () => {
    const report = await health.report(AT_ONCE);
    const index = report.horizonHolders.findIndex((holder) => holder.kind === kind);
    const finding = report.findings.filter(({ check }) => check === 'horizon')[index];
    return finding && { report, finding, holder: report.horizonHolders[index]! };
  });
}

/** Runs the SQL that a finding advises. */
const follow = (advice: string) => db.query(/(SELECT|ROLLBACK) .*?[)'](?=[.,])/.exec(advice)![0]);

afterEach(() => until(async () => (await owner.measure()).horizonHolders.length === 0));

test('a fresh schema is ok, and says that no process maintains it', async () => {
  const report = await owner.report();
  expect(report).toMatchObject({ level: 'ok', maintainer: null, notificationQueueUsage: 0 });
  expect(report.findings).toMatchObject([{ check: 'maintenance', level: 'info' }]);
  expect(report.tables!.map(({ name }) => name)).toContain('archived_job');
});

describe('the vacuum horizon', () => {
  test('held by a running statement, whose text stays private', async () => {
    const { client, pid } = await session(db.url, "set application_name = 'export'");
    client.query("select pg_sleep(600), 'secret'").catch(() => undefined);
    const { report, holder, finding } = await held('transaction');
    expect(holder).toMatchObject({ pid, name: 'export', state: 'active', exact: true });
    expect(report.openTransactions).toMatchObject([{ pid, openMs: expect.any(Number) }]);
    expect(JSON.stringify(report)).not.toContain('secret');
    expect((await owner.report()).level).toBe('ok');
    expect((await owner.report({ horizonAge: { critical: 0 } })).level).toBe('critical');
    await follow(finding.advice);
  });

  test('held by a session idle in a transaction', async () => {
    const { pid } = await session(db.url, OLD_SNAPSHOT);
    for (let n = 0; n < 3; n++) await db.query('select pg_current_xact_id()');
    const { holder, finding } = await held('idleInTransaction');
    expect(holder).toMatchObject({ pid, transactionsBehind: 3 });
    await follow(finding.advice);
  });

  test("held by another database's writer, but not by its reader or an empty transaction", async () => {
    const other = await createDatabase(cluster);
    const reader = await session(other.url, OLD_SNAPSHOT);
    const empty = await session(db.url, 'begin');
    const writer = await session(other.url, 'begin; select pg_current_xact_id()');
    const { horizonHolders, openTransactions } = await owner.measure();
    expect(horizonHolders.map(({ pid }) => pid)).toEqual([writer.pid]);
    expect(openTransactions.map(({ pid }) => pid)).toEqual([empty.pid]);
    await Promise.all([reader.end(), empty.end(), writer.end()]);
  });

  test('held by a prepared transaction', async () => {
    await db.query("begin; select pg_current_xact_id(); prepare transaction 'it''s ours'");
    const { holder, finding } = await held('preparedTransaction', plain);
    expect(holder).toMatchObject({ name: "it's ours", pid: null, exact: true });
    await follow(finding.advice);
  });

  test('held by a logical slot, which is never critical for our tables', async () => {
    await db.query("select pg_create_logical_replication_slot('feed', 'pgoutput')");
    const { finding } = await held('logicalSlot');
    expect(finding.message).toMatch(/inactive replication slot "feed".*system catalogs/);
    expect((await owner.report({ horizonTransactions: { critical: 0 } })).level).toBe('warning');
    await follow(finding.advice);
  });

  test('held by a standby, and then by the slot that it leaves behind', async () => {
    const standby = await cluster.createStandby();
    await session(standby.url, OLD_SNAPSHOT);
    const { holder, finding } = await held('standby', plain);
    expect(holder).toMatchObject({ pid: expect.any(Number), exact: false });
    expect(finding.advice).toContain('hot_standby_feedback');

    await db.query("select pg_create_physical_replication_slot('replica')");
    await query(standby.url, "alter system set primary_slot_name = 'replica'");
    await query(standby.url, 'select pg_reload_conf()');
    await held('slot');
    await standby.destroy();
    await until(async () => (await held('slot', plain)).holder.state === 'inactive');
    await follow((await held('slot', plain)).finding.advice);
  });

  test('held by a session whose start an ordinary role cannot see', async () => {
    const { pid, end } = await session(db.url, OLD_SNAPSHOT);
    await db.query('select pg_current_xact_id()');
    const { holder, finding, report } = await held('transaction', plain);
    expect(holder).toMatchObject({ pid, state: null, heldMs: null, exact: false });
    expect(finding.message).toContain('an unknown time');
    expect(report.openTransactions).toEqual([{ pid, name: null, state: null, openMs: null }]);
    expect(report.findings.at(-1)).toMatchObject({ check: 'visibility', level: 'info' });

    // The maintainer's mark dates it, and stays for as long as the horizon is held.
    const maintenance = await startMaintenance(db);
    await until(async () => (await plain.measure()).maintainer);
    await db.query("update pgqueue.maintainer set marked_at = marked_at - interval '2 h'");
    const from = maintenance.rounds();
    await until(() => maintenance.rounds() > from + 2);
    await maintenance.stop();
    const { level, findings } = await plain.report();
    expect(level).toBe('critical');
    expect(findings[0]!.message).toMatch(new RegExp(`pid ${pid}.*at least 2 hours`));
    await end();
  });
});

test('a full table is not bloated at its fillfactor, and an emptied one is', async () => {
  const strict = { bloatBytes: { warning: 1 }, deadRows: { critical: 10_000 } };
  await db.query(insertJobs(30_000));
  const full = await owner.report(strict);
  expect(full.level).toBe('ok');
  const job = full.tables!.find(({ name }) => name === 'job')!;
  expect(job.neededBytes / job.bytes).toBeGreaterThan(0.6);

  await db.query('delete from pgqueue.job');
  await until(async () => (await owner.report(strict)).level === 'critical');
  expect((await plain.report(strict)).findings.slice(0, 4).map(({ message }) => message)).toEqual([
    'The table job has 30000 dead rows and 0 live ones. No vacuum is on record.',
    expect.stringMatching(/^The table job takes/),
    expect.stringMatching(/^The index job_pkey takes/),
    expect.stringMatching(/^The index job_ready takes/),
  ]);

  await db.query('vacuum (truncate) pgqueue.job');
  await db.query('reindex table pgqueue.job');
  await until(async () => (await owner.report(strict)).level === 'ok');
  const { tables } = await owner.measure();
  const { lastVacuumAt } = tables!.find(({ name }) => name === 'job')!;
  expect(lastVacuumAt).toMatch(/T\d\d:\d\d:\d\dZ$/);
  expect(Math.abs(Date.parse(lastVacuumAt!) - Date.now())).toBeLessThan(600_000);
});

test('a locked table leaves the rest of the report, with the session that locks it', async () => {
  const { pid, end } = await session(db.url, 'begin; lock pgqueue.job');
  expect(await owner.report()).toMatchObject({
    level: 'warning',
    tables: null,
    openTransactions: [{ pid }],
  });
  await end();
});

test('a listener that does not read fills the notification queue', async () => {
  const { client, end } = await session(db.url, 'listen news');
  await client.query('begin');
  await db.query("select pg_notify('news', n || repeat('x', 7000)) from generate_series(1, 300) n");
  const { findings } = await plain.report({ notificationQueue: { critical: 0.0001 } });
  expect(findings[0]).toMatchObject({ check: 'notificationQueue', level: 'critical' });
  await end();
});

test('transaction id age is normal at 200 million, and critical at a billion', async () => {
  const facts = await owner.measure();
  const [row] = await db.query('select max(age(datfrozenxid)) age from pg_database');
  expect(facts.transactionIdAge).toBe(row!.age);
  const levelAt = async (transactionIdAge: number) =>
    (await owner.judge(async () => ({ ...facts, transactionIdAge }))).level;
  expect(await Promise.all([210e6, 400e6, 1e9].map(levelAt))).toEqual([
    'ok',
    'warning',
    'critical',
  ]);
});
