import { until } from '../../../support/index.js';
import { now } from '../measure.js';
import { SUBSCRIBERS } from '../sides/topics.js';
import type { Trial } from '../trial/trial.js';
import { onEach, RATE, type Figures, type Row } from './row.js';

const UNFINISHED: Record<string, string> = {
  ours: 'SELECT count(*) FROM pgqueue.job',
  'pg-boss': `SELECT count(*) FROM pgboss.job WHERE name LIKE 'subscriber-%' AND state <= 'active'`,
};

async function publishAndRun(trial: Trial): Promise<Figures> {
  const count = trial.enough(40_000, 2500);
  await trial.prepare();
  const worker = trial.spawn('worker');
  await worker.subscribeToTopic(count * SUBSCRIBERS.length);
  const startedAt = await trial.spawn('producer').publishEvents(32, count);
  await worker.awaitSubscribers();
  await until(async () => (await trial.number(UNFINISHED[trial.side]!)) === 0, { interval: 2 });
  return trial.drained(count, now() - startedAt);
}

export const topics: Row[] = [
  {
    name: 'publish',
    runs: onEach(['ours', 'pg-boss'], publishAndRun),
    lines: [
      {
        work: 'Publish events to five subscribers, from 32 callers, until all have run',
        figure: RATE,
        unit: 'events/s',
        against: ['pg-boss'],
        atLeast: 5,
        batched: true,
      },
    ],
  },
];
