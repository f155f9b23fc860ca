import { once } from 'node:events';
import { until } from '../support/index.js';
import { startFleet } from './flow-control-harness.js';

const { db, client, admin, runs, work, numbered, states } = await startFleet({
  cancelled: {},
  stubborn: { globalConcurrency: 1, abortGrace: 50 },
});
const { queue } = client;

describe('cancel from another app', () => {
  test.each([
    ['returns', () => 'too late'],
    ['throws', () => Promise.reject(new Error('stopped'))],
    ['snoozes', (job) => job.snooze(0)],
    ['calls completeWith', (job) => job.completeWith(() => 'too late')],
  ])('aborts the signal, and stands if the handler then %s', async (_, ending) => {
    const number = runs.cancelled.started.length + 1;
    const { id } = await queue.enqueue('cancelled', 0);
    const run = await runs.cancelled.nth(number);
    await Promise.all([once(run.job.signal, 'abort'), admin.cancel(id)]);
    expect(run.job.signal.reason.code).toBe('JOB_CANCELLED');
    run.end(ending);

    await until(
      async () => (await db.query('select from pgqueue.job where id = $1', [id])).length === 0,
    );
    await expect(queue.result(id)).rejects.toMatchObject({ code: 'JOB_CANCELLED' });
    expect(runs.cancelled.started).toHaveLength(number);
  });

  test('frees the slot of a handler that ignores its signal, after the grace period', async () => {
    const [first] = await numbered('stubborn', 2);
    await runs.stubborn.nth(1);
    await admin.cancel(first.id);
    await runs.stubborn.nth(2);
    expect(await states('stubborn')).toEqual(['cancelled', 'running']);
    runs.stubborn.open();
  });

  test('reaches a worker that gets no notifications', async () => {
    let signal;
    const wait = (job) => once((signal = job.signal), 'abort');
    await work('deaf', wait, {}, { listener: false, lease: '2s' });
    const { id } = await queue.enqueue('deaf', 0);
    await until(() => signal);
    await admin.cancel(id);
    await until(() => signal.aborted);
    expect(signal.reason.code).toBe('JOB_CANCELLED');
  });
});
