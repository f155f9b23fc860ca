import { QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase } from '../support/index.js';
import { startApp } from '../support/nest-app.js';

const db = await createDatabase();
const { app, queue } = await startApp(db, { workers: false });
const admin = app.get(QueueAdmin);

test('a job that completeWith has marked is a completed one to the admin calls', async () => {
  const { first, second } = await queue.enqueueFlow({
    first: { queue: 'marked', payload: 1 },
    second: { queue: 'after', payload: 2, after: ['first'] },
  });
  await db.query(`select pgqueue.read_jobs('marked', '1h')`);
  await db.query(`update pgqueue.job set completion = 'null' where id = $1`, [first]);

  const listed = async (state: 'running' | 'completed') => (await admin.listJobs({ state })).jobs;
  expect(await listed('completed')).toMatchObject([{ id: first }]);
  expect(await listed('running')).toEqual([]);
  await expect(admin.retry(first)).rejects.toThrow(/it has completed/);
  expect(await admin.cancel(first)).toBe(false);
  expect(await admin.delete(first)).toBe(true);
  expect(await admin.getJob(first)).toBeNull();
  expect(await admin.getJob(second)).toMatchObject({ state: 'ready' });
});
