import { createDatabase, until } from '../support/index.js';
import { handler, startApp, type TestApp } from '../support/nest-app.js';
import { PATIENT } from './job-scene.js';

const BACKLOG = 30_000;
const CLAIM = 10;

const many = (count: number) => Array.from({ length: count }, () => ({ payload: 0 }));

test('a job that commits behind 100,000 later ones starts without a poll', async () => {
  const db = await createDatabase();
  let ran = 0;
  const count = handler('work', () => void ran++, { keepFor: 0 });
  await startApp(db, { providers: [count], pollInterval: '1h' });
  const { dataSource, queue } = await startApp(db);

  await dataSource.transaction(async (manager) => {
    await queue.enqueue('work', 0, { manager });
    await queue.enqueueMany('work', many(100_000));
    await until(() => ran === 100_000, PATIENT);
  });
  await until(() => ran === 100_001);
}, 180_000);

/** Claims and completes jobs, and gives how many it got and how many rows that read. */
function claimAndComplete({ dataSource }: TestApp): Promise<{ claimed: number; read: number }> {
  return dataSource.transaction(async (manager) => {
    const value = async (sql: string) => Object.values((await manager.query(sql))[0])[0] as string;
    // These counters may start with what earlier transactions on this connection have read.
    const rowsRead = async () =>
      Number(
        await value(`
          select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class
          where relnamespace = 'pgqueue'::regnamespace`),
      );
    const owner = await value('select min(id) from pgqueue.process');
    const ticket = await value('select txid_current()');
    const before = await rowsRead();
    const reply = await value(`select reply from pgqueue.claim_jobs_for(
      ${owner}, ${ticket}, 'work', ${CLAIM}, ${CLAIM}, 20, 1000, '{}', false, 100)`);
    const ids = (JSON.parse(reply)[1] as string[][]).map(([id]) => id);
    await value(`select pgqueue.record_outcomes(
      ${owner}, '{${ticket}}', '{${ids}}', null, null, '{${ticket}}')`);
    await value(`select pgqueue.poll('["work"]', ${owner}, 0, '{}')`);
    return { claimed: ids.length, read: (await rowsRead()) - before };
  });
}

describe('stale statistics', () => {
  async function setUp() {
    const db = await createDatabase();
    // One connection, so that plans cached at one size are used at the other.
    const app = await startApp(db, { typeorm: { poolSize: 1 } });
    await db.query('alter table pgqueue.job set (autovacuum_enabled = off)');
    return { db, app };
  }

  function expectCheap({ claimed, read }: { claimed: number; read: number }) {
    expect(claimed).toBe(CLAIM);
    expect(read).toBeGreaterThanOrEqual(CLAIM);
    expect(read).toBeLessThan(20 * CLAIM);
  }

  test('analysed when nearly empty, then filled', async () => {
    const { db, app } = await setUp();
    await app.queue.enqueueMany('work', many(1));
    await db.query('vacuum analyze');
    await claimAndComplete(app);
    await app.queue.enqueueMany('work', many(BACKLOG));
    expectCheap(await claimAndComplete(app));
  });

  test('analysed when full of one queue, then emptied and used by others', async () => {
    const { db, app } = await setUp();
    await app.queue.enqueueMany('work', many(BACKLOG));
    await db.query('analyze');
    expectCheap(await claimAndComplete(app));
    await db.query('delete from pgqueue.job');
    await db.query('vacuum pgqueue.job');
    await app.queue.enqueueMany('other', many(BACKLOG));
    await app.queue.enqueueMany('work', many(2 * CLAIM));
    expectCheap(await claimAndComplete(app));
  });
});
