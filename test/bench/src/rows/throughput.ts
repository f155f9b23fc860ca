import { times } from '../../../support/times.js';
import { now } from '../measure.js';
import {
  GENERIC_GRAPHILE,
  POSTGRES_PRODUCERS,
  POSTGRES_WORKERS,
  REDIS,
  SLOW_PEERS,
} from '../sides/catalog.js';
import type { Agent } from '../trial/agent-process.js';
import { awaitCalls } from '../trial/drain.js';
import { serverCpuClock } from '../trial/server-cpu.js';
import type { Trial } from '../trial/trial.js';
import {
  draining,
  JOBS_PER_SECOND,
  onEach,
  RATE,
  type Figures,
  type Row,
  type Run,
} from './row.js';
import { summarise, timeWaits } from './waiting.js';

const WORKERS = [...POSTGRES_WORKERS, REDIS];
const PRODUCERS = [...POSTGRES_PRODUCERS, REDIS];
const IN_TRANSACTIONS = ['graphile', GENERIC_GRAPHILE, 'pg-boss'];
const QUICK_TO_WAKE = ['graphile', 'graphile-500', GENERIC_GRAPHILE, 'pg-boss', 'bullmq-pg'];
// Only the faster setting of pg-boss, since each takes most of a minute.
const UNDER_SNAPSHOT = WORKERS.filter((side) => side !== 'pg-boss');

/** For the rows whose rounds differ most on a shared host. */
export const NOISY_ROUNDS = 5;

/** Times one producer's calls on an empty database, for two seconds. */
export function enqueuing(
  rateOf: (producer: Agent, ms: number) => Promise<number>,
  feature?: 'unique',
): Run {
  return async (trial) => {
    trial.setup.feature = feature;
    await trial.prepare();
    return { rate: await rateOf(await trial.producer(), trial.scaled(2000, 300)) };
  };
}

/** One slot for a peer: with more, some send a query for each idle slot on every wake-up. */
function idleWorker(trial: Trial): Promise<Agent> {
  return trial.worker({ concurrency: trial.library === 'ours' ? 10 : 1, archive: true });
}

/** What a job costs the server when jobs come one by one, and workers are mostly idle. */
async function everydayLoad(trial: Trial): Promise<Figures> {
  await trial.prepare();
  const workers = await Promise.all(times(4, () => idleWorker(trial)));
  const producer = await trial.producer();
  const cpuMs = await serverCpuClock(trial.server);
  const [warmUp, count] = [trial.scaled(400, 10), trial.scaled(600, 20)];
  await producer.sendTimed(warmUp, 200);
  await awaitCalls(workers, warmUp);

  const [since, before] = [now(), cpuMs()];
  await producer.sendTimed(count, 200);
  await awaitCalls(workers, warmUp + count);
  const cpu = (cpuMs() - before) / count;
  const waits = await Promise.all(workers.map((worker) => worker.waits(since)));
  return { cpu, ...summarise(waits.flat()) };
}

export const throughput: Row[] = [
  {
    name: 'drain',
    runs: {
      ours: draining({ count: 200_000 }),
      'ours-archive': draining({ count: 200_000, work: { archive: true } }),
      ...onEach(WORKERS, draining({ count: 200_000 })),
    },
    lines: [
      {
        work: 'Drain 200,000 no-op jobs, one process, concurrency 24',
        ...JOBS_PER_SECOND,
        against: WORKERS,
        atLeast: 2,
      },
      {
        work: 'The same, keeping finished jobs in the archive',
        ...JOBS_PER_SECOND,
        side: 'ours-archive',
        against: ['ours'],
        atLeast: 0.85,
      },
      {
        work: 'The same on default options, which keep the archive, against the peers',
        ...JOBS_PER_SECOND,
        side: 'ours-archive',
        against: WORKERS,
        atLeast: 2.2,
      },
      {
        work: 'WAL written to enqueue and finish one of those jobs',
        figure: 'walPerJob',
        unit: 'bytes',
        against: POSTGRES_WORKERS,
      },
      {
        work: 'The same, with the archive',
        figure: 'walPerJob',
        unit: 'bytes',
        side: 'ours-archive',
      },
    ],
  },
  {
    name: 'snapshot',
    rounds: 1,
    runs: {
      'ours-unheld': draining({ count: 1_000_000 }),
      ...onEach(
        ['ours', ...UNDER_SNAPSHOT],
        draining({ count: 1_000_000, holdSnapshot: true, windowed: [...SLOW_PEERS, REDIS] }),
      ),
    },
    lines: [
      {
        work: 'Drain 1,000,000 while a repeatable-read snapshot is held',
        ...JOBS_PER_SECOND,
        against: UNDER_SNAPSHOT,
        atLeast: 3,
      },
      {
        work: 'The same, against no snapshot',
        ...JOBS_PER_SECOND,
        against: ['ours-unheld'],
        atLeast: 0.85,
      },
    ],
  },
  {
    name: 'enqueue-many',
    rounds: NOISY_ROUNDS,
    runs: onEach(
      ['ours', ...PRODUCERS],
      enqueuing((producer, ms) => producer.bulkRate(1000, ms, {})),
    ),
    lines: [
      { work: '`enqueueMany`, 1,000 a call', ...JOBS_PER_SECOND, against: PRODUCERS, atLeast: 2.5 },
    ],
  },
  {
    name: 'enqueue',
    rounds: NOISY_ROUNDS,
    runs: onEach(
      ['ours', ...PRODUCERS],
      enqueuing((producer, ms) => producer.singleRate(32, ms)),
    ),
    lines: [
      {
        work: '32 callers awaiting single `enqueue`s',
        ...JOBS_PER_SECOND,
        against: [REDIS],
        atLeast: 1.5,
      },
      {
        work: 'The same, against the Postgres peers',
        ...JOBS_PER_SECOND,
        against: POSTGRES_PRODUCERS,
        atLeast: 20,
      },
    ],
  },
  {
    name: 'transaction',
    rounds: NOISY_ROUNDS,
    runs: onEach(
      ['ours', ...IN_TRANSACTIONS],
      enqueuing((producer, ms) => producer.transactionRate(16, ms)),
    ),
    lines: [
      {
        work: '16 callers, each a TypeORM transaction with one insert and one enqueue',
        figure: RATE,
        unit: 'commits/s',
        against: IN_TRANSACTIONS,
        atLeast: 2,
      },
    ],
  },
  {
    name: 'latency',
    rounds: NOISY_ROUNDS,
    runs: onEach(['ours', ...QUICK_TO_WAKE], async (trial) => {
      await trial.prepare();
      return timeWaits(trial, [await idleWorker(trial)], trial.scaled(200, 20));
    }),
    lines: [
      {
        work: 'Enqueue in one process to handler start in another, idle: median',
        figure: 'median',
        unit: 'ms',
        against: QUICK_TO_WAKE,
        atMost: 1,
      },
      {
        work: 'The same: 99th percentile',
        figure: 'p99',
        unit: 'ms',
        against: QUICK_TO_WAKE,
        bestBy: 'median',
        atMost: 1,
      },
    ],
  },
  {
    name: 'everyday',
    runs: onEach(['ours', ...QUICK_TO_WAKE], everydayLoad),
    lines: [
      {
        work: '200 single enqueues a second, 4 idle worker processes: Postgres CPU for each job',
        figure: 'cpu',
        unit: 'ms',
        against: QUICK_TO_WAKE,
        atMost: 2 / 3,
      },
      {
        work: 'The same: median wait for a handler',
        figure: 'median',
        unit: 'ms',
        against: QUICK_TO_WAKE,
      },
    ],
  },
  {
    name: 'slow-handlers',
    runs: { ours: draining({ count: 60_000, work: { concurrency: 200, handlerMs: 10 } }) },
    lines: [
      {
        work: '10 ms handlers, concurrency 200, which allow 20,000 a second',
        ...JOBS_PER_SECOND,
        atLeast: 18_000,
      },
    ],
  },
];
