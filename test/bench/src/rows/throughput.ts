import { times } from '../../../support/times.js';
import { now } from '../measure.js';
import {
  GENERIC_GRAPHILE,
  POSTGRES_PRODUCERS,
  POSTGRES_WORKERS,
  REDIS,
  SLOW_PEERS,
  TUNED_GRAPHILE,
} from '../sides/catalog.js';
import type { Agent } from '../trial/agent-process.js';
import { awaitCalls } from '../trial/drain.js';
import { serverCpuClock } from '../trial/server-cpu.js';
import type { Trial } from '../trial/trial.js';
import {
  draining,
  JOBS_PER_SECOND,
  OF_PLAIN_DRAIN,
  onEach,
  RATE,
  type Figures,
  type Row,
  type Run,
} from './row.js';
import { summarise, timeWaits } from './waiting.js';

const WORKERS = [...POSTGRES_WORKERS, REDIS];
const PRODUCERS = [...POSTGRES_PRODUCERS, REDIS];
const GRAPHILE_PRODUCERS = ['graphile', GENERIC_GRAPHILE];
const QUICK_TO_WAKE = [GENERIC_GRAPHILE, 'graphile-500-generic', 'pg-boss', 'bullmq-pg'];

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
  trial.setup.feature = 'wake';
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
    rounds: 3,
    runs: {
      ours: draining(),
      'ours-archive': draining({ work: { archive: true } }),
      ...onEach(WORKERS, draining()),
    },
    farBehind: ['pg-boss', ...SLOW_PEERS],
    lines: [
      {
        work: 'Drain no-op jobs into the archive, as by default: one process, concurrency 24',
        ...JOBS_PER_SECOND,
        side: 'ours-archive',
        against: POSTGRES_WORKERS,
        atLeast: 2.2,
      },
      {
        work: 'The same, against Redis',
        ...JOBS_PER_SECOND,
        side: 'ours-archive',
        against: [REDIS],
        batched: true,
      },
      {
        work: 'With `keepFor: 0`, which deletes them as graphile-worker and BullMQ do',
        ...JOBS_PER_SECOND,
        against: POSTGRES_WORKERS,
        atLeast: 2.2,
      },
      {
        work: 'WAL written to enqueue and archive a job',
        figure: 'walPerJob',
        unit: 'bytes',
        side: 'ours-archive',
        against: POSTGRES_WORKERS,
        bestBy: RATE,
      },
    ],
  },
  {
    name: 'snapshot',
    rounds: 2,
    runs: onEach(['ours', ...POSTGRES_WORKERS], draining({ holdSnapshot: true, windowMs: 10_000 })),
    farBehind: ['graphile-500', 'pg-boss', ...SLOW_PEERS],
    lines: [
      {
        work: 'Drain for up to ten seconds while a repeatable-read snapshot is held',
        ...JOBS_PER_SECOND,
        against: POSTGRES_WORKERS,
        atLeast: 3,
      },
      { work: 'The same, against no snapshot', ...OF_PLAIN_DRAIN, atLeast: 0.85 },
    ],
  },
  {
    name: 'enqueue-many',
    rounds: 2,
    runs: onEach(
      ['ours', ...PRODUCERS],
      enqueuing((producer, ms) => producer.bulkRate(1000, ms, {})),
    ),
    farBehind: ['bullmq-pg'],
    lines: [
      {
        work: '`enqueueMany`, 1,000 a call',
        ...JOBS_PER_SECOND,
        against: POSTGRES_PRODUCERS,
        atLeast: 2,
      },
      { work: 'The same, against Redis', ...JOBS_PER_SECOND, against: [REDIS] },
    ],
  },
  {
    name: 'enqueue',
    rounds: 2,
    runs: onEach(
      ['ours', ...PRODUCERS],
      enqueuing((producer, ms) => producer.singleRate(32, ms)),
    ),
    farBehind: ['graphile'],
    lines: [
      {
        work: '32 callers awaiting single `enqueue`s',
        ...JOBS_PER_SECOND,
        against: POSTGRES_PRODUCERS,
        atLeast: 2,
        batched: true,
      },
      { work: 'The same, against Redis', ...JOBS_PER_SECOND, against: [REDIS], atLeast: 1 },
    ],
  },
  {
    name: 'transaction',
    rounds: 3,
    runs: onEach(
      ['ours', ...GRAPHILE_PRODUCERS, 'pg-boss'],
      enqueuing((producer, ms) => producer.transactionRate(16, ms)),
    ),
    farBehind: ['graphile'],
    lines: [
      {
        work: '16 callers, each a TypeORM transaction with one insert and one enqueue',
        figure: RATE,
        unit: 'commits/s',
        against: [...GRAPHILE_PRODUCERS, 'pg-boss'],
        atLeast: 2,
      },
      {
        work: 'The same, against graphile-worker',
        figure: RATE,
        unit: 'commits/s',
        against: GRAPHILE_PRODUCERS,
        atLeast: 2.5,
      },
    ],
  },
  {
    name: 'latency',
    rounds: 3,
    runs: onEach(['ours', ...QUICK_TO_WAKE, REDIS], async (trial) => {
      trial.setup.feature = 'wake';
      await trial.prepare();
      return timeWaits(trial, [await idleWorker(trial)], trial.scaled(200, 20));
    }),
    farBehind: ['pg-boss'],
    lines: [
      {
        work: 'Enqueue in one process to handler start in another, idle: median',
        figure: 'median',
        unit: 'ms',
        against: QUICK_TO_WAKE,
        atMost: 1 / 2,
      },
      {
        work: 'The same: 99th percentile',
        figure: 'p99',
        unit: 'ms',
        against: QUICK_TO_WAKE,
        bestBy: 'median',
        atMost: 1,
      },
      { work: 'The median, against Redis', figure: 'median', unit: 'ms', against: [REDIS] },
    ],
  },
  {
    name: 'everyday',
    rounds: 3,
    runs: onEach(['ours', ...QUICK_TO_WAKE], everydayLoad),
    farBehind: ['pg-boss', 'bullmq-pg'],
    lines: [
      {
        work: '200 single enqueues a second, 4 idle worker processes: Postgres CPU for each job',
        figure: 'cpu',
        unit: 'ms',
        against: QUICK_TO_WAKE,
        atMost: 1 / 2,
      },
      {
        work: 'The same: median wait for a handler',
        figure: 'median',
        unit: 'ms',
        against: QUICK_TO_WAKE,
        atMost: 1,
      },
    ],
  },
  {
    name: 'payload-10kb',
    rounds: 2,
    runs: onEach(
      ['ours', ...TUNED_GRAPHILE],
      draining({ count: 200_000, peersCount: 150_000, shape: { bytes: 10_000 } }),
    ),
    lines: [
      {
        work: 'Drain payloads of 10 KB',
        ...JOBS_PER_SECOND,
        against: TUNED_GRAPHILE,
        atLeast: 1.5,
      },
    ],
  },
  {
    name: 'processes',
    rounds: 2,
    runs: onEach(['ours', ...TUNED_GRAPHILE], draining({ processes: 4 })),
    lines: [
      {
        work: 'Drain with 4 worker processes',
        ...JOBS_PER_SECOND,
        against: TUNED_GRAPHILE,
        atLeast: 2,
      },
    ],
  },
];
