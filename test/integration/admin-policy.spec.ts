import { QueueAdmin } from 'nestjs-pg-queue';
import { createDatabase, gate, until } from '../support/index.js';
import { handler, startApp } from '../support/nest-app.js';

const db = await createDatabase();
const release = gate();
await startApp(db, {
  // Longer than any test waits, so that only wake-ups can start a job.
  pollInterval: '5m',
  providers: [
    handler('quick', () => 'ran'),
    handler('slow-claim', () => 'ran'),
    handler('limited', () => release, { globalConcurrency: 1 }),
  ],
});
const { app, queue } = await startApp(db, { workers: false });
const admin = app.get(QueueAdmin);

it('pauses one group while the others run, until it is resumed', async () => {
  await admin.pause('quick', { group: 'a' });
  const held = await queue.enqueue('quick', null, { group: 'a' });
  await queue.result((await queue.enqueue('quick', null, { group: 'b' })).id);
  await admin.resume('quick');
  expect(await admin.stats('quick')).toMatchObject({ ready: 1, paused: false });
  expect((await admin.getPolicy('quick')).groups).toEqual([
    { group: 'a', paused: true, pausedUntil: null, overrides: {}, stamp: expect.any(String) },
  ]);
  await admin.resume('quick', { group: 'a' });
  expect(await queue.result(held.id)).toBe('ran');
  expect((await admin.getPolicy('quick')).groups).toEqual([]);
});

it('ends a pause on its own', async () => {
  const pausedAt = Date.now();
  await admin.pause('quick', { for: 500 });
  const { id } = await queue.enqueue('quick', null);
  await queue.result(id);
  expect((await admin.getJob(id))!.startedAt!.getTime()).toBeGreaterThanOrEqual(pausedAt + 500);
});

it('does not resolve a pause while a claim that missed it is under way', async () => {
  await db.query(`
    create function linger() returns trigger language plpgsql
      as 'begin perform pg_sleep(1); return new; end';
    create trigger linger before insert on pgqueue.claim
      for each row when (new.queue = 'slow-claim') execute function linger()`);
  await queue.enqueue('slow-claim', null);
  const lingering = `select from pg_stat_activity
    where datname = current_database() and wait_event = 'PgSleep'`;
  await until(async () => (await db.query(lingering)).length, { interval: 5 });
  await admin.pause('slow-claim');
  expect(await admin.stats('slow-claim')).toMatchObject({ ready: 0, paused: true });
});

it("overrides, lifts and restores the handler's limits", async () => {
  const running = (count: number) =>
    until(async () => (await admin.stats('limited')).running === count);
  await queue.enqueueMany('limited', Array(6).fill({ payload: null }));
  await running(1);
  await admin.setLimits('limited', { globalConcurrency: 3 });
  await running(3);
  await admin.setLimits('limited', { rateLimit: { max: 100, per: '1s' } });
  await admin.setLimits('limited', { globalConcurrency: null });
  await running(6);
  expect(await admin.getPolicy('limited')).toMatchObject({
    declared: { globalConcurrency: 1 },
    overrides: { globalConcurrency: null, rateLimit: { max: 100, per: 1000 } },
  });
  await admin.resetLimits('limited');
  expect((await admin.getPolicy('limited')).overrides).toEqual({});
  release.open();
});

it('refuses bad limits and pauses by name', async () => {
  await expect(admin.setLimits('q', { globalConcurrency: 1 }, { group: 'a' })).rejects.toThrow(
    /set groupConcurrency/,
  );
  await expect(admin.setLimits('q', { groupConcurrency: 0 })).rejects.toThrow(/groupConcurrency/);
  await expect(admin.setLimits('q', { concurrency: 2 } as never)).rejects.toThrow(/no option/);
  await expect(admin.pause('q', { for: 'soon' })).rejects.toThrow(/pause\.for/);
});
