import { startFleet } from './flow-control-harness.js';

const { client, admin, runs, states } = await startFleet({
  snoozed: { maxAttempts: 1 },
  asleep: { globalConcurrency: 1 },
});
const { queue } = client;

describe('snooze', () => {
  test('runs the job again later without using an attempt', async () => {
    const { id } = await queue.enqueue('snoozed', 0, { group: 'g' });
    const first = await runs.snoozed.nth(1);
    const before = performance.now();
    first.end((job) => job.snooze(200));
    const second = await runs.snoozed.nth(2);
    expect(performance.now() - before).toBeGreaterThanOrEqual(200);
    expect(second.job.attempt).toBe(1);
    second.end(() => 'done');
    expect(await queue.result(id)).toBe('done');
    expect(await admin.getJob(id)).toMatchObject({ attempt: 1, errors: [] });
  });

  test('frees the slot, and keeps the unique key', async () => {
    const { id } = await queue.enqueue('asleep', 0, { unique: 'k' });
    await queue.enqueue('asleep', 1);
    (await runs.asleep.nth(1)).end((job) => job.snooze('1h'));
    await runs.asleep.nth(2);
    expect(await states('asleep')).toEqual(['scheduled', 'running']);
    expect(await queue.enqueue('asleep', 2, { unique: 'k' })).toEqual({ id, duplicate: true });
    runs.asleep.open();
  });
});
