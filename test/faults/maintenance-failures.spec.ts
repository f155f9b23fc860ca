import { DatabaseHealth, migrate, PoolExecutor, QueueDatabase } from '@pg-queue/queue';
import {
  connect,
  insertJobs,
  migratedDatabase,
  startMaintenance,
} from '../integration/maintenance-harness.js';
import { maintain } from '../../packages/queue/src/operate/maintenance/calls.js';
import { registerProcess } from '../../packages/queue/src/run/ownership/calls.js';
import {
  createDatabase,
  openPool,
  query,
  session,
  startCluster,
  startPooler,
  until,
} from '../support/index.js';
import { startApp } from '../support/nest-app.js';

// A server of its own: a writer in any other database would hold the horizon.
const cluster = await startCluster({ settings: { autovacuum: false } });
const [{ version }] = await query(
  cluster.url,
  "select current_setting('server_version_num')::int version",
);

const healthOf = (db) => new DatabaseHealth(connect(db.directUrl).database);
const findings = async (health) =>
  (await health.report()).findings.filter(({ check }) => check === 'maintenance');
const isWarned = async (health) =>
  (await findings(health)).some(({ level }) => level === 'warning');
const isEmpty = async (db, table) => (await db.query(`table pgqueue.${table}`)).length === 0;
const holds = async (db, condition) => (await db.query(`select ${condition} as it`))[0].it;
const EXPIRED_KEY = `select pgqueue.enqueue('q', '1', '{"throttle": {"key": "k", "window": 1}}')`;
const CHURN = `${insertJobs(20_000)}; delete from pgqueue.job`;

test('a task that keeps failing is a warning until it works, and stops no other', async () => {
  const db = await migratedDatabase(cluster);
  const health = healthOf(db);
  await db.query(`
    create function refuse() returns trigger language plpgsql as $$ begin raise 'not today'; end $$;
    create trigger refuse before delete on pgqueue.throttle execute function refuse();
    insert into pgqueue.archive_batch (queue, expires_at, size, job_ids) values ('q', now(), 1, '{1}')`);
  const maintenance = await startMaintenance(db);
  await until(async () => isWarned(health));
  expect(await findings(health)).toMatchObject([
    { level: 'warning', message: expect.stringMatching(/"prune throttle" has failed .*P0001/) },
  ]);
  expect(await isEmpty(db, 'archive_batch')).toBe(true);
  expect(maintenance.logs).toEqual([expect.stringMatching(/throttle: not today/)]);

  await db.query('drop trigger refuse on pgqueue.throttle');
  await until(async () => (await findings(health)).length === 0);
  await maintenance.stop();
});

test('a locked table does not stop the pruning of the others', async () => {
  const db = await migratedDatabase(cluster);
  await db.query(EXPIRED_KEY);
  const lock = await session(
    db.directUrl,
    'begin; lock pgqueue.receipt in exclusive mode; lock pgqueue.flow',
  );
  const maintenance = await startMaintenance(db);
  await until(() => isEmpty(db, 'throttle'));
  await lock.end();
  await maintenance.stop();
});

test('an app that runs and finishes no round is a warning', async () => {
  const db = await migratedDatabase(cluster);
  const health = healthOf(db);
  await db.query(`
    select pgqueue.register_process(1e7::int, 1e7::int, '{}', '[]');
    update pgqueue.maintainer set maintained_at = now() - interval '1 h'`);
  expect(await isWarned(health)).toBe(false);
  await db.query("update pgqueue.process set started_at = now() - interval '10 min'");
  expect((await findings(health))[0]).toMatchObject({
    level: 'warning',
    message: expect.stringMatching(/nothing has been pruned for 10 minutes/),
  });
  const maintenance = await startMaintenance(db);
  await until(async () => !(await isWarned(health)));
  await maintenance.stop();
});

test('pruning goes on after every table is truncated under a running app', async () => {
  const db = await createDatabase(cluster);
  const app = await startApp(db);
  await until(() => holds(db, 'exists (table pgqueue.live_maintainer)'));
  const tables = await db.query(
    "select 'pgqueue.' || tablename as name from pg_tables where schemaname = 'pgqueue'",
  );
  // It may lose a deadlock to the app.
  await until(() => db.query(`truncate ${tables.map(({ name }) => name)} restart identity`));
  await db.query(EXPIRED_KEY);
  await until(() => isEmpty(db, 'throttle'));
  await app.close();
});

test("in the app's schema, every table of ours and no other is maintained and reported", async () => {
  const db = await createDatabase(cluster);
  const pool = openPool(db.url, 2);
  const database = new QueueDatabase(new PoolExecutor(() => pool), 'public');
  await migrate(database);
  const ours = await db.query(
    "select relname from pg_class where relnamespace = 'public'::regnamespace and relkind = 'r' order by 1",
  );
  await db.query('create table orders (id int primary key)');

  const processId = await database.call(registerProcess, {
    leaseMs: 1e7,
    shortLeaseMs: 1e7,
    details: {},
    declarations: [],
  });
  const round = await database.call(maintain, { process: processId, cursors: null });
  expect(round.errors).toEqual([]);
  for (const { tables } of [round, await new DatabaseHealth(database).report()]) {
    expect(tables.map(({ name }) => name).sort()).toEqual(ours.map(({ relname }) => relname));
  }
});

describe('with a short statement_timeout', () => {
  /** The vacuum sleeps after each page, which makes it outlast the timeout on any machine. */
  async function impatientDatabase() {
    const db = await migratedDatabase(cluster);
    await db.query(CHURN);
    await db.query(`
      alter database ${db.name} set statement_timeout = 300;
      alter database ${db.name} set vacuum_cost_delay = 1;
      alter database ${db.name} set vacuum_cost_limit = 1`);
    return db;
  }

  test('slow pruning and a slow vacuum finish, and the pool keeps the timeout', async () => {
    const db = await impatientDatabase();
    await db.query(`
      set statement_timeout = 0;
      ${EXPIRED_KEY};
      create function dawdle() returns trigger language plpgsql as $$ begin perform pg_sleep(0.5); return old; end $$;
      create trigger dawdle before delete on pgqueue.throttle for each row execute function dawdle()`);
    const maintenance = await startMaintenance(db, { measureMs: Infinity });
    await until(() => isEmpty(db, 'throttle'));
    await until(() => holds(db, "pg_stat_get_vacuum_count('pgqueue.job'::regclass) > 0"));
    await until(() => maintenance.pool.idleCount === maintenance.pool.totalCount);
    const { rows } = await maintenance.pool.query('show statement_timeout');
    expect(rows).toEqual([{ statement_timeout: '300ms' }]);
    await maintenance.stop();
  });

  test('a slow report finishes', async () => {
    const db = await impatientDatabase();
    const lock = await session(db.directUrl, 'begin; lock pgqueue.job');
    expect((await healthOf(db).report()).tables).toBeNull();
    await lock.end();
  });

  test('behind a pooler no setting leaks, and the vacuum that is cut off is reported', async () => {
    const db = await impatientDatabase();
    const pooler = await startPooler(db.directUrl, { default_pool_size: 1 });
    const maintenance = await startMaintenance({ ...db, url: pooler.url }, { measureMs: Infinity });
    const health = healthOf(db);
    const task = await until(async () => (await health.measure()).failingTasks[0]);
    expect(task).toMatchObject({ task: 'vacuum job', sqlState: '57014' });
    await maintenance.stop();
    expect(await query(pooler.url, 'show statement_timeout')).toEqual([
      { statement_timeout: '300ms' },
    ]);
  });
});

test(`a role that owns nothing ${version >= 170000 ? 'maintains with MAINTAIN' : 'only prunes'}`, async () => {
  const db = await migratedDatabase(cluster);
  const mayMaintain = version >= 170000;
  await db.query(`
    create role caretaker login;
    grant usage on schema pgqueue to caretaker;
    grant all on all tables in schema pgqueue to caretaker;
    grant all on all sequences in schema pgqueue to caretaker;
    ${CHURN}; ${EXPIRED_KEY}`);
  const url = Object.assign(new URL(db.directUrl), { username: 'caretaker' }).href;
  const maintenance = await startMaintenance({ ...db, url, directUrl: url });
  await until(() => isEmpty(db, 'throttle'));
  expect((await healthOf(db).measure()).maintainer.ownsTables).toBe(mayMaintain);
  if (mayMaintain) await until(() => holds(db, "pg_relation_size('pgqueue.job_ready') < 20000"));
  expect(maintenance.logs).toEqual([]);
  await maintenance.stop();
});
