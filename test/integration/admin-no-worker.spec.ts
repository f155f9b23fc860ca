import { QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase, times } from '../support/index.js';
import { startApp } from '../support/nest-app.js';

const db = await createDatabase();
const { app, queue } = await startApp(db, { workers: false });
const admin = app.get(QueueAdmin);

describe("an ordering key's first job", () => {
  const add = (name: string, count: number, options: (n: number) => object) =>
    queue.enqueueMany(
      name,
      times(count, (n) => ({ payload: n, ...options(n) })),
    );

  it('is ready or scheduled in every reader, as it is once a claim has admitted it', async () => {
    const options = [
      { orderingKey: 'a' },
      { orderingKey: 'a' },
      { orderingKey: 'b', delay: '1h' },
      { orderingKey: 'b' },
      { orderingKey: 'a', group: 'g' },
    ];
    const ids = (await add('few', 5, (n) => options[n]!)).map((job) => job.id);
    const states = ['ready', 'blocked', 'scheduled', 'blocked', 'ready'] as const;
    const check = async () => {
      expect(await admin.stats('few')).toMatchObject({
        ready: 2,
        scheduled: 1,
        blocked: 2,
        exact: true,
      });
      const rows = await db.query<any>(
        `select state from pgqueue.jobs where queue = 'few' order by id`,
      );
      expect(rows.map((row) => row.state)).toEqual(states);
      for (const state of new Set(states)) {
        const { jobs } = await admin.listJobs({ queue: 'few', state });
        expect(jobs.map((job) => job.id).sort()).toEqual(ids.filter((_, n) => states[n] === state));
      }
    };
    await db.query(`update pgqueue.job set run_at = run_at - interval '1 min' where queue = 'few'`);
    await check();
    expect((await admin.stats('few')).lagMs).toBeGreaterThanOrEqual(60_000);
    await db.query(
      `select pgqueue.admit_heads('few', array(select line from pgqueue.job where queue = 'few'), now())`,
    );
    await check();
  });

  it('is counted behind a long line whose head is delayed', async () => {
    await add('behind', 5000, (n) => ({ orderingKey: 'a', delay: n ? 0 : '1h' }));
    await add('behind', 1, () => ({ orderingKey: 'b' }));
    expect(await admin.stats('behind')).toMatchObject({
      ready: 1,
      scheduled: 1,
      blocked: 4999,
      exact: true,
    });
  });

  it('is counted exactly for thousands of keys, and estimated for more', async () => {
    await add('many', 9000, (n) => ({ orderingKey: `k${n % 6000}` }));
    expect(await admin.stats('many')).toMatchObject({ ready: 6000, blocked: 3000, exact: true });
    await add('most', 41_000, (n) => ({ orderingKey: `k${n}` }));
    const stats = await admin.stats('most');
    expect(stats).toMatchObject({ blocked: 0, exact: false });
    expect(stats.ready).toBeGreaterThan(20_000);
  });
});
