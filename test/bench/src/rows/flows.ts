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
async function timeFlows(
  trial: Trial,
  graph: Graph,
  flows: number,
): Promise<[count: number, ms: number]> {
  const count = Object.keys(graph).length * flows;
  trial.setup.feature = 'flow';
  await trial.prepare();
  const worker = await trial.worker({ concurrency: 24, archive: true });
  const producer = await trial.producer();
  const startedAt = now();
  await producer.sendFlows(graph, flows);
  const { endedAt } = await awaitFinish(trial, [worker], count);
  return [count, endedAt - startedAt];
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
  {
    name: 'fan-in',
    rounds: 2,
    runs: onEach(['ours', ...PEERS], async (trial) => {
      const [, ms] = await timeFlows(trial, fanIn(trial.scaled(10_000, 2)), 1);
      return { ms };
    }),
    farBehind: ['bullmq-pg'],
    lines: [
      {
        work: 'Enqueue and run one fan-in of 10,000 jobs',
        figure: 'ms',
        unit: 'ms',
        against: PEERS,
        atMost: 1 / 2,
      },
    ],
  },
  {
    name: 'diamonds',
    runs: onEach(['ours', ...PEERS], async (trial) =>
      trial.drained(...(await timeFlows(trial, DIAMOND, trial.enough(25_000, 4000)))),
    ),
    farBehind: ['bullmq-pg'],
    lines: [
      {
        work: 'Enqueue and run diamonds of four jobs, from 16 callers',
        ...JOBS_PER_SECOND,
        against: PEERS,
        atLeast: 2,
        batched: true,
      },
    ],
  },
  {
    name: 'results',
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
