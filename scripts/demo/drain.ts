import assert from 'node:assert/strict';
import { until } from '../../test/support/index.js';
import { heading, progressBar, say, whole } from './output.js';
import type { Stage } from './scenes.js';

const JOBS = 100_000;

export async function drain({ shops }: Stage): Promise<void> {
  heading(`6. ${whole(JOBS)} jobs through a @JobHandler, on default options`);
  const [shop] = shops;
  // Paused, so that enqueueing and draining are timed apart.
  await shop.post('/queues/burst/pause');
  say(`enqueued in ${await timed(() => shop.post('/burst', { count: JOBS }))}`);

  const show = progressBar(JOBS);
  let handled: number[] = [];
  const total = (): number => handled.reduce((sum, count) => sum + count, 0);
  const allHandled = async (): Promise<boolean> => {
    const answers = await Promise.all(shops.map((each) => each.get<{ handled: number }>('/burst')));
    handled = answers.map((answer) => answer.handled);
    show(total());
    return total() >= JOBS;
  };
  const allRecorded = async (): Promise<boolean> => {
    const { ready, running } = await shop.get<{ ready: number; running: number }>('/queues/burst');
    return ready + running === 0;
  };

  const drained = await timed(async () => {
    await shop.post('/queues/burst/resume');
    await until(allHandled, { timeout: 300_000, interval: 50 });
    await until(allRecorded);
  });
  assert.equal(total(), JOBS);
  say(`drained in ${drained}`);
  say(`the two processes ran ${handled.map(whole).join(' and ')}`);
}

async function timed(work: () => Promise<unknown>): Promise<string> {
  const start = performance.now();
  await work();
  const seconds = (performance.now() - start) / 1000;
  return `${seconds.toFixed(2)} s: ${whole(JOBS / seconds)} jobs/s`;
}
