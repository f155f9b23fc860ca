import { setTimeout as sleep } from 'node:timers/promises';
import { now, timed } from '../measure.js';
import { awaitCalls, awaitFinish, drain } from '../trial/drain.js';
import { serverCpuClock } from '../trial/server-cpu.js';
import type { Trial } from '../trial/trial.js';
import {
  BACKLOG,
  draining,
  JOBS_PER_SECOND,
  OF_PLAIN_DRAIN,
  type Figures,
  type Row,
} from './row.js';
import { summarise } from './waiting.js';

const PEAK_MEMORY = { figure: 'peakMb', unit: 'MB', atMost: 300 };

const SCHEMA_MB = `
  SELECT sum(pg_total_relation_size(oid)) / 1e6 FROM pg_class
  WHERE relnamespace = 'pgqueue'::regnamespace AND relkind = 'r'`;

async function steady(trial: Trial): Promise<Figures> {
  const [earlier, count] = [trial.scaled(1350) * 1000, trial.scaled(10, 2) * 5000];
  await trial.prepare();
  await trial.holdSnapshot();
  const worker = await trial.worker({ concurrency: 24, archive: true });
  const producer = await trial.producer();

  // An old snapshot costs by the jobs that have ended under it, so those are put through quickly.
  await producer.sendPaced(earlier, 75_000);
  await awaitCalls([worker], earlier);
  const since = now();
  await producer.sendTimed(count, 5000);
  const backlog = await trial.unfinished();
  await awaitFinish(trial, [worker], earlier + count);
  return { backlog, ...summarise(await worker.waits(since)) };
}

async function backlog(trial: Trial): Promise<Figures> {
  const probes = { statsMs: 0, healthMs: 0, dashboardMs: 0 };
  const before = async (): Promise<void> => {
    const inspector = trial.spawn('inspector');
    probes.statsMs = await inspector.statsMs();
    probes.healthMs = await inspector.healthMs();
    probes.dashboardMs = await inspector.dashboardMs();
  };
  return { ...(await drain(trial, { count: trial.scaled(5_000_000), before })), ...probes };
}

async function growth(trial: Trial): Promise<Figures> {
  const count = trial.scaled(3_000_000, 9000);
  await trial.prepare();
  const worker = await trial.worker({ concurrency: 24 });
  const producer = await trial.producer();
  const sizesAfter = async (calls: number): Promise<{ mb: number; rssMb: number }> => {
    await awaitCalls([worker], calls);
    return { mb: await trial.number(SCHEMA_MB), rssMb: (await worker.memory()).rssMb };
  };

  const [early] = await Promise.all([sizesAfter(count / 3), producer.sendPaced(count, 50_000)]);
  const late = await sizesAfter(count);
  const { firstAt, endedAt } = await awaitFinish(trial, [worker], count);
  return {
    rate: (count / (endedAt - firstAt)) * 1000,
    ...late,
    sizeGrowth: late.mb / early.mb,
    memoryGrowth: late.rssMb / early.rssMb,
  };
}

/** What 1,000 idle workers cost their process and the server together. */
async function idleWorkers(trial: Trial): Promise<Figures> {
  await trial.prepare();
  const worker = await trial.worker();
  const startMs = await timed(() =>
    worker.work({ concurrency: 10, idleQueues: trial.scaled(1000, 10), madeInCode: true }),
  );
  await sleep(2000);
  const serverMs = await serverCpuClock(trial.server);
  const [seconds, before] = [trial.scaled(10, 2), serverMs() + (await worker.cpuMs())];
  const statements = (await worker.statementsDuring(seconds * 1000)) / seconds;
  return { startMs, statements, cpu: (serverMs() + (await worker.cpuMs()) - before) / seconds };
}

async function largePayloads(trial: Trial): Promise<Figures> {
  const count = trial.scaled(500);
  await trial.prepare({ count, bytes: 1_000_000 });
  const worker = await trial.worker({ concurrency: 24 });
  await awaitFinish(trial, [worker], count);
  return worker.memory();
}

export const endurance: Row[] = [
  {
    name: 'steady',
    runs: { ours: steady },
    lines: [
      {
        work: '5,000 a second in and out for 10 s, after 1.35 million under the same snapshot: unfinished at the end',
        figure: 'backlog',
        unit: 'jobs',
        // No backlog: what arrives within the 100 ms that a job may wait.
        atMost: 500,
      },
      {
        work: 'The same: 99th percentile wait',
        figure: 'p99',
        unit: 'ms',
        atMost: 100,
      },
    ],
  },
  {
    name: 'backlog',
    runs: { ours: backlog },
    lines: [
      { work: 'Drain from 5 million waiting jobs', ...OF_PLAIN_DRAIN, atLeast: 0.85 },
      { work: "That worker's peak resident memory", ...PEAK_MEMORY },
      { work: '`stats` with 5 million waiting', figure: 'statsMs', unit: 'ms' },
      {
        work: 'The slowest health probe with 5 million waiting, uncached',
        figure: 'healthMs',
        unit: 'ms',
        atMost: 50,
      },
      {
        work: "The dashboard's slowest request with 5 million waiting, uncached",
        figure: 'dashboardMs',
        unit: 'ms',
        atMost: 200,
      },
    ],
  },
  {
    name: 'dashboard',
    runs: {
      ours: (trial) =>
        drain(trial, {
          count: trial.enough(BACKLOG),
          before: () => trial.spawn('viewer').openOverview(),
        }),
    },
    lines: [
      {
        work: "Drain while the dashboard's overview is open",
        ...OF_PLAIN_DRAIN,
        atLeast: 0.95,
      },
    ],
  },
  {
    name: 'scheduled',
    runs: {
      ours: draining({
        behind: { count: 1_000_000, delay: 86_400_000, priorities: [-1] },
      }),
    },
    lines: [
      {
        work: 'Drain beside 1 million scheduled for later at a higher priority',
        ...OF_PLAIN_DRAIN,
        atLeast: 0.85,
      },
    ],
  },
  {
    name: 'growth',
    runs: { ours: growth },
    lines: [
      { work: '3 million jobs in and out, offered at 50,000 a second', ...JOBS_PER_SECOND },
      { work: 'Tables and indexes after them', figure: 'mb', unit: 'MB' },
      {
        work: 'The same, against their size after the first million',
        figure: 'sizeGrowth',
        unit: 'times',
        atMost: 2,
      },
      { work: "The worker's resident memory after them", figure: 'rssMb', unit: 'MB', atMost: 300 },
      {
        work: 'The same, against after the first million',
        figure: 'memoryGrowth',
        unit: 'times',
        atMost: 1.2,
      },
    ],
  },
  {
    name: 'idle-queues',
    runs: { ours: idleWorkers },
    lines: [
      {
        work: '1,000 idle workers in one process, made in code',
        figure: 'statements',
        unit: 'statements/s',
        atMost: 2,
      },
      { work: 'The same: CPU of their process and of Postgres', figure: 'cpu', unit: 'ms/s' },
      { work: 'Booting, and making them one after another', figure: 'startMs', unit: 'ms' },
    ],
  },
  {
    name: 'payload-1mb',
    runs: { ours: largePayloads },
    lines: [{ work: 'Peak resident memory while draining 500 payloads of 1 MB', ...PEAK_MEMORY }],
  },
];
