import { setTimeout as sleep } from 'node:timers/promises';
import type { Backlog } from '../agent/jobs.js';
import { PG_BOSS, POSTGRES_PRODUCERS, REDIS, TUNED_GRAPHILE } from '../sides/catalog.js';
import { awaitCalls, awaitFinish } from '../trial/drain.js';
import type { Trial } from '../trial/trial.js';
import { againstPlain } from './conditions.js';
import { draining, JOBS_PER_SECOND, OF_PLAIN_DRAIN, onEach } from './row.js';
import type { Figures, Plan, Row } from './row.js';
import { enqueuing } from './throughput.js';
import { timeWaits } from './waiting.js';

const KEYED = { count: 450_000, peersCount: 200_000 };
const ORDERED: Plan = { ...KEYED, shape: { orderingKeys: 10_000 }, feature: 'ordering' };
const ORDERING_PEERS = [...TUNED_GRAPHILE, ...PG_BOSS];
const MILLION: Backlog = { count: 1_000_000, background: true };

/** Of the peers, only BullMQ has these limits. It takes its jobs one by one. */
function againstBullMq(name: string, work: string, plan: Plan): Row {
  const line = { ...JOBS_PER_SECOND, batched: true };
  return {
    name,
    runs: onEach(['ours', 'bullmq-pg', REDIS], draining(plan)),
    lines: [
      { work, ...line, against: ['bullmq-pg'], atLeast: 2 },
      { work: 'The same, against Redis', ...line, against: [REDIS] },
    ],
  };
}

async function smallTenant(trial: Trial): Promise<Figures> {
  await trial.prepare({ ...MILLION, count: trial.scaled(MILLION.count, 20_000), groups: 1 });
  // Slots come free all the time, so the wait for a handler is the wait after a free slot.
  const worker = await trial.worker({ concurrency: 24, handlerMs: 10 });
  return timeWaits(trial, [worker], trial.scaled(100, 20), { groups: 100 });
}

async function schedules(trial: Trial): Promise<Figures> {
  const [total, periodMs] = [trial.scaled(10_000), 10_000];
  await trial.prepare();
  const worker = await trial.worker({ concurrency: 24, archive: true });
  await trial.spawn('scheduler').addSchedules(total, `*/${periodMs / 1000} * * * * *`);

  const tick = Math.ceil((Date.now() + 3000) / periodMs) * periodMs;
  await sleep(tick - 300 - Date.now());
  const { calls } = await worker.progress(0, 0);
  if ((await trial.unfinished()) > 0) throw new Error('The tick before is still being worked.');
  await awaitCalls([worker], calls + total);
  const lateMs = Date.now() - tick;
  await awaitFinish(trial, [worker], calls + total);
  return { lateMs };
}

export const flowControl: Row[] = [
  againstPlain(
    'features-unused',
    'The plain drain, in a process whose other queues have limits',
    { work: { idleQueues: 10, limitIdleQueues: true } },
    0.95,
  ),
  {
    name: 'unique',
    rounds: 2,
    runs: onEach(
      ['ours', ...POSTGRES_PRODUCERS],
      enqueuing((producer, ms) => producer.bulkRate(1000, ms, { uniqueRun: 1000 }), 'unique'),
    ),
    farBehind: ['bullmq-pg'],
    lines: [
      {
        work: '`enqueueMany` with unique keys, half of them duplicates',
        ...JOBS_PER_SECOND,
        against: POSTGRES_PRODUCERS,
        atLeast: 2,
      },
    ],
  },
  {
    name: 'ordering',
    rounds: 2,
    runs: onEach(['ours', ...ORDERING_PEERS], draining(ORDERED)),
    farBehind: ['pg-boss'],
    lines: [
      {
        work: 'Drain over 10,000 ordering keys',
        ...JOBS_PER_SECOND,
        against: ORDERING_PEERS,
        atLeast: 2,
      },
      { work: 'The same, against plain jobs', ...OF_PLAIN_DRAIN, atLeast: 1 / 3 },
    ],
  },
  {
    name: 'hot-key',
    runs: { ours: draining({ ...ORDERED, behind: { ...MILLION, orderingKeys: 1 } }) },
    lines: [
      {
        work: 'The same, behind a million jobs of one key',
        ...OF_PLAIN_DRAIN,
        inRow: 'ordering',
        atLeast: 0.8,
      },
    ],
  },
  {
    name: 'group-concurrency',
    rounds: 2,
    // pg-boss, the only peer with this limit, keeps its finished jobs.
    runs: onEach(
      ['ours', ...PG_BOSS],
      draining({
        ...KEYED,
        shape: { groups: 10_000 },
        work: { groupConcurrency: 2, archive: true },
      }),
    ),
    farBehind: ['pg-boss'],
    lines: [
      {
        work: 'Drain over 10,000 groups, 2 at once in each',
        ...JOBS_PER_SECOND,
        against: PG_BOSS,
        atLeast: 2,
      },
    ],
  },
  againstBullMq('global-concurrency', 'Drain with 12 at once in the cluster', {
    work: { globalConcurrency: 12 },
  }),
  againstBullMq('rate-limit', 'Drain under a rate limit never reached', {
    work: { rateLimit: { max: 1_000_000, per: 1000, name: 'api' } },
  }),
  {
    name: 'small-tenant',
    runs: { ours: smallTenant },
    lines: [
      {
        work: "A small tenant's job behind another's million: the longest wait of 100",
        figure: 'max',
        unit: 'ms',
        atMost: 100,
      },
    ],
  },
  {
    name: 'schedules',
    runs: { ours: schedules },
    lines: [
      {
        work: '10,000 schedules on one tick: from the tick to the last handler',
        figure: 'lateMs',
        unit: 'ms',
        atMost: 1000,
      },
    ],
  },
];
