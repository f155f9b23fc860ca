import { setTimeout as sleep } from 'node:timers/promises';
import { times } from '../../../support/times.js';
import { now } from '../measure.js';
import type { Graph } from '../sides/side.js';
import { awaitFinish } from '../trial/drain.js';
import type { Trial } from '../trial/trial.js';
import { JOBS_PER_SECOND, onEach, type Figures, type Row } from './row.js';
import { summarise } from './waiting.js';

const PEERS = ['pg-boss', 'bullmq-pg'];
const DIAMOND: Graph = { top: [], left: ['top'], right: ['top'], bottom: ['left', 'right'] };

/** `size` jobs in all: the last comes after every other. */
function fanIn(size: number): Graph {
  const parts = times(size - 1, (index) => `part-${index}`);
  return { ...Object.fromEntries(parts.map((part) => [part, []])), total: parts };
}

/** From the first enqueue to the last job finished, with the worker already running. */
async function timeFlows(trial: Trial, graph: Graph, flows: number): Promise<Figures> {
  const count = Object.keys(graph).length * flows;
  trial.setup.feature = 'flow';
  await trial.prepare();
  const worker = await trial.worker({ concurrency: 24, archive: true });
  const producer = await trial.producer();
  const startedAt = now();
  await producer.sendFlows(graph, flows);
  // BullMQ is slow on one large flow, so its pace over three seconds is extended.
  const windowMs = trial.side === 'bullmq-pg' && flows === 1 ? 3000 : undefined;
  const { finished, firstAt, endedAt } = await awaitFinish(trial, [worker], count, windowMs);
  const ms = firstAt - startedAt + ((endedAt - firstAt) * count) / finished;
  return { rate: (count / ms) * 1000, ms };
}

function flowRow(
  name: string,
  work: string,
  run: (trial: Trial, size: number) => Promise<Figures>,
): Row {
  return {
    name,
    runs: {
      ...onEach(['ours', ...PEERS], (trial) => run(trial, 1)),
      'ours-tenth': (trial) => run(trial, 0.1),
    },
    lines: [
      { work, ...JOBS_PER_SECOND, against: PEERS, atLeast: 2 },
      {
        work: 'Its time, against a tenth of the size',
        figure: 'ms',
        unit: 'ms',
        against: ['ours-tenth'],
        atMost: 12,
      },
    ],
  };
}

async function results(trial: Trial): Promise<Figures> {
  await trial.prepare();
  const callers = trial.spawn('callers');
  await callers.awaitResults(trial.scaled(1000, 20));
  // Past each caller's first look at its job.
  await sleep(1000);
  const seconds = trial.scaled(6, 1);
  const statements = (await callers.statementsDuring(seconds * 1000)) / seconds;
  const connections = await trial.number(`
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'
      AND application_name <> 'bench'`);

  await trial.worker({ concurrency: 5, handlerMs: 10, archive: true });
  return { statements, connections, ...summarise(await callers.resultDelays()) };
}

export const flows: Row[] = [
  flowRow('fan-in', 'Enqueue and run a fan-in of 10,000 jobs', (trial, size) =>
    timeFlows(trial, fanIn(trial.scaled(10_000 * size, 2)), 1),
  ),
  flowRow('diamonds', 'Enqueue and run 1,000 diamonds of four jobs', (trial, size) =>
    timeFlows(trial, DIAMOND, trial.scaled(1000 * size)),
  ),
  {
    name: 'results',
    rounds: 1,
    runs: { ours: results },
    lines: [
      {
        work: "1,000 callers waiting on `result`: from the handler's end to the answer, median",
        figure: 'median',
        unit: 'ms',
        atMost: 10,
      },
      {
        work: 'Their process meanwhile; the pool and the listener may hold 11',
        figure: 'connections',
        unit: 'connections',
        atMost: 11,
      },
      { work: 'What it sends meanwhile', figure: 'statements', unit: 'statements/s', atMost: 2 },
    ],
  },
];
