import type { JobShape } from '../agent/jobs.js';
import { now, percentile } from '../measure.js';
import type { Agent } from '../trial/agent-process.js';
import { awaitCalls } from '../trial/drain.js';
import type { Trial } from '../trial/trial.js';

export type Waits = Record<'median' | 'p99' | 'max', number>;

export function summarise(waits: number[]): Waits {
  return {
    median: percentile(waits, 0.5),
    p99: percentile(waits, 0.99),
    max: percentile(waits, 1),
  };
}

/** Sends jobs 20 ms apart from another process, and gives their waits for a handler, in ms. */
export async function timeWaits(
  trial: Trial,
  workers: Agent[],
  count: number,
  shape?: JobShape,
): Promise<Waits> {
  const producer = await trial.producer();
  const warmUp = trial.scaled(100, 10);
  await producer.sendTimed(warmUp, 200, shape);
  await awaitCalls(workers, warmUp);

  const since = now();
  await producer.sendTimed(count, 50, shape);
  await awaitCalls(workers, warmUp + count);
  return summarise((await Promise.all(workers.map((worker) => worker.waits(since)))).flat());
}
