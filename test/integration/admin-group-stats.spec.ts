import { PermanentError, QueueAdmin } from 'nestjs-pg-queue';
import { gate, session, times } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness } from './jobs-harness.js';

const { db, start, reaches } = await jobsHarness();

test("one group's stats count its jobs in every state, and no others", async () => {
  const release = gate();
  const work = ({ payload }) =>
    payload === 'die' ? Promise.reject(new PermanentError('no')) : release;
  const { queue, app } = await start({ providers: [handler('q', work)] });
  const admin = app.get(QueueAdmin);
  for (const group of ['acme', 'beta']) {
    await reaches((await queue.enqueue('q', 'die', { group })).id, 'dead');
    await reaches((await queue.enqueue('q', 'run', { group, orderingKey: 'k' })).id, 'running');
    await admin.pause('q', { group });
    const options = [
      {},
      { priority: -3 },
      { orderingKey: 'j' },
      { orderingKey: 'k' },
      { delay: '1h' },
    ];
    const jobs = options.map((each) => ({ payload: 1, group, ...each }));
    await queue.enqueueMany('q', jobs);
    await queue.enqueueMany('other', jobs);
  }
  await admin.pause('other', { group: 'beta' });

  const stats = await admin.stats('q', { group: 'acme' });
  release.open();
  expect(stats).toEqual({
    ...{ queue: 'q', ready: 3, scheduled: 1, blocked: 1, running: 1, dead: 1 },
    ...{ lagMs: expect.any(Number), paused: true, served: true, exact: true },
  });
  expect(await admin.stats('other', { group: 'acme' })).toMatchObject({ paused: false, dead: 0 });
  expect(await admin.stats('q', { group: 'new' })).toMatchObject({ ready: 0, lagMs: 0 });
  await expect(admin.stats('q', { group: undefined })).rejects.toThrow(/group/);
});

test("they cost nothing for another group's jobs, and a large count is estimated", async () => {
  const { queue, app } = await start();
  await db.query('analyze pgqueue.job, pgqueue.dead_job');
  const fill = (group, count, options) =>
    queue.enqueueMany(
      'big',
      times(count, () => ({ payload: 1, group, ...options })),
    );
  await fill('large', 25_000, { delay: '1h' });
  await fill('large', 3000, {});
  await fill('small', 2, { delay: '2h' });
  await fill('small', 1, {});

  const rowsRead = async () => {
    const { client, end } = await session(
      db.directUrl,
      `begin; select pgqueue.read_group_stats('big', 'small')`,
    );
    const { rows } = await client.query(
      `select sum(pg_stat_get_xact_tuples_returned(oid))::int as read from pg_class
       where relnamespace = 'pgqueue'::regnamespace and relname ~ '^job'`,
    );
    await end();
    return rows[0].read;
  };
  expect(await rowsRead()).toBeLessThan(50);
  await db.query('analyze pgqueue.job');
  expect(await rowsRead()).toBeLessThan(50);

  const admin = app.get(QueueAdmin);
  expect(await admin.stats('big', { group: 'small' })).toMatchObject({
    ready: 1,
    scheduled: 2,
    exact: true,
  });
  const large = await admin.stats('big', { group: 'large' });
  expect(large).toMatchObject({ ready: 3000, exact: false });
  expect(Math.abs(large.scheduled - 25_000)).toBeLessThan(2500);
});
