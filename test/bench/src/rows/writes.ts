import { query, until } from '../../../support/index.js';
import { now } from '../measure.js';
import { TUNED_GRAPHILE } from '../sides/catalog.js';
import { STEPS, type WorkflowName } from '../sides/workflows.js';
import { CREATE_TABLE } from '../sides/writing.js';
import type { Trial } from '../trial/trial.js';
import { JOBS_PER_SECOND, onEach, RATE, type Figures, type Row } from './row.js';

/** The seconds from `startedAt` until the database has every job finished. */
async function secondsToFinish(trial: Trial, startedAt: number): Promise<number> {
  await until(async () => (await trial.unfinished()) === 0, { interval: 2 });
  return (now() - startedAt) / 1000;
}

export async function insertRows(trial: Trial): Promise<Figures> {
  const count = trial.scaled(20_000);
  await trial.prepare({ count: trial.side === 'ours-no-queue' ? 0 : count });
  await query(trial.setup.url, CREATE_TABLE);
  const seconds = await secondsToFinish(trial, await trial.spawn('worker').insertRows(count));
  const rows = await trial.number('SELECT count(*) FROM ledger');
  if (rows !== count) throw new Error(`${count} jobs inserted ${rows} rows.`);
  return { rate: count / seconds };
}

/** Runs 3,000 of a workflow, 200 at once, and gives how many ended in a second. */
export async function workflowRate(trial: Trial, name: WorkflowName): Promise<number> {
  const count = trial.scaled(3000);
  await trial.prepare();
  const startedAt = await trial.spawn('worker').runWorkflows(name, count, 200);
  return count / (await secondsToFinish(trial, startedAt));
}

export const writes: Row[] = [
  {
    name: 'complete-with',
    runs: onEach(['ours', 'ours-no-queue'], insertRows),
    lines: [
      {
        work: '20,000 jobs that each insert a row in `completeWith`, against the transaction alone',
        ...JOBS_PER_SECOND,
        against: ['ours-no-queue'],
        atLeast: 0.6,
      },
    ],
  },
  {
    name: 'complete-batch',
    runs: onEach(['ours-batch', ...TUNED_GRAPHILE], insertRows),
    lines: [
      {
        work: 'The same by `batch.completeWith`, 500 a batch, against row by row and at least once',
        ...JOBS_PER_SECOND,
        side: 'ours-batch',
        against: TUNED_GRAPHILE,
        atLeast: 8,
      },
    ],
  },
  {
    name: 'steps',
    runs: onEach(['ours', 'dbos'], async (trial) => ({
      rate: STEPS * (await workflowRate(trial, 'steps')),
    })),
    lines: [
      {
        work: 'Start and run 3,000 workflows of five steps, 200 at once',
        figure: RATE,
        unit: 'steps/s',
        against: ['dbos'],
        atLeast: 20,
      },
    ],
  },
  {
    name: 'compensated-steps',
    runs: onEach(['ours', 'dbos'], async (trial) => ({
      rate: STEPS * (await workflowRate(trial, 'compensated')),
    })),
    lines: [
      {
        work: 'The same, with a compensation for each step',
        figure: RATE,
        unit: 'steps/s',
        against: ['dbos'],
        atLeast: 15,
      },
    ],
  },
];
