import { query, until } from '../../../support/index.js';
import { now } from '../measure.js';
import { STEPS, type WorkflowName } from '../sides/workflows.js';
import { CREATE_TABLE } from '../sides/writing.js';
import type { Trial } from '../trial/trial.js';
import {
  BACKLOG,
  JOBS_PER_SECOND,
  onEach,
  peersBacklog,
  RATE,
  type Figures,
  type Row,
  type Run,
} from './row.js';

const ROWS = 'SELECT count(*) FROM ledger';
const REPEATED_ROWS = 'SELECT count(*) - count(DISTINCT amount) FROM ledger';

/** The figures of `count` things done from `startedAt` until the database has every job finished. */
export async function untilFinished(
  trial: Trial,
  startedAt: number,
  count: number,
): Promise<Figures> {
  await until(async () => (await trial.unfinished()) === 0, { interval: 2 });
  return trial.drained(count, now() - startedAt);
}

export async function insertRows(trial: Trial): Promise<Figures> {
  const isBare = trial.side === 'ours-no-queue';
  const count = trial.enough(trial.side === 'ours-batch' ? BACKLOG : 60_000, peersBacklog(trial));
  await trial.prepare({ count: isBare ? 0 : count });
  await query(trial.setup.url, CREATE_TABLE);
  const startedAt = await trial.spawn('worker').insertRows(count, trial.drainMs);
  const ms = now() - startedAt;
  const finished = isBare ? await trial.number(ROWS) : count - (await trial.unfinished());
  if ((await trial.number(ROWS)) < finished) throw new Error('A finished job has no row.');
  if (await trial.number(REPEATED_ROWS)) throw new Error('A job inserted two rows.');
  return trial.drained(finished, ms);
}

/** Runs workflows, 200 at once, and counts their steps. */
export function stepping(name: WorkflowName): Run {
  return async (trial) => {
    const count = trial.enough(30_000, 1500);
    await trial.prepare();
    const startedAt = await trial.spawn('worker').runWorkflows(name, count, 200);
    return untilFinished(trial, startedAt, count * STEPS);
  };
}

export const writes: Row[] = [
  {
    name: 'complete-with',
    rounds: 3,
    runs: onEach(['ours', 'ours-no-queue', 'pg-boss'], insertRows),
    lines: [
      {
        work: 'Jobs that each insert a row in `completeWith`, against the transaction alone',
        ...JOBS_PER_SECOND,
        against: ['ours-no-queue'],
        atLeast: 0.6,
      },
      {
        work: "The same, against pg-boss's `complete` in that transaction",
        ...JOBS_PER_SECOND,
        against: ['pg-boss'],
        atLeast: 1,
      },
    ],
  },
  {
    name: 'complete-batch',
    rounds: 2,
    runs: onEach(['ours-batch', 'pg-boss-batch'], insertRows),
    lines: [
      {
        work: "The same by `batch.completeWith`, 500 a batch, against pg-boss's `transactional`",
        ...JOBS_PER_SECOND,
        side: 'ours-batch',
        against: ['pg-boss-batch'],
        atLeast: 1,
      },
    ],
  },
  {
    name: 'steps',
    rounds: 2,
    runs: onEach(['ours', 'dbos'], stepping('steps')),
    lines: [
      {
        work: 'Start and run workflows of five steps, 200 at once',
        figure: RATE,
        unit: 'steps/s',
        against: ['dbos'],
        atLeast: 20,
        batched: true,
      },
    ],
  },
];
