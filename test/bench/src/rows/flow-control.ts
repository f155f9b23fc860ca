import { setTimeout as sleep } from 'node:timers/promises';
import type { Backlog } from '../agent/jobs.js';
import { PG_BOSS, POSTGRES_PRODUCERS, TUNED_GRAPHILE } from '../sides/catalog.js';
import { awaitCalls, awaitFinish } from '../trial/drain.js';
import type { Trial } from '../trial/trial.js';
import { draining, JOBS_PER_SECOND, OF_PLAIN_DRAIN, onEach } from './row.js';
import type { Figures, Row } from './row.js';
import { enqueuing, NOISY_ROUNDS } from './throughput.js';
import { timeWaits } from './waiting.js';

type Plan = Parameters<typeof draining>[0];

const count = 200_000;
const ORDERED: Plan = { count, shape: { orderingKeys: 10_000 }, feature: 'ordering' };
// pg-boss, the only peer with this limit, keeps its finished jobs.
const GROUP_LIMITED: Plan = {
  count,
  shape: { groups: 10_000 },
  work: { groupConcurrency: 2, archive: true },
};
const MILLION: Backlog = { count: 1_000_000, background: true };

function twiceThePeers(name: string, work: string, peers: string[], plan: Plan): Row {
  return {
    name,
    runs: onEach(['ours', ...peers], draining({ ...plan, windowed: peers })),
    lines: [{ work, ...JOBS_PER_SECOND, against: peers, atLeast: 2 }],
  };
}

function besideHotspot(name: string, work: string, inRow: string, plan: Plan): Row {
  const lines = [{ work, ...JOBS_PER_SECOND, against: ['ours'], inRow, atLeast: 0.8 }];
  return { name, rounds: 1, runs: { ours: draining(plan) }, lines };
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

const ordering = twiceThePeers(
  'ordering',
  'Drain 200,000 over 10,000 ordering keys',
  [...TUNED_GRAPHILE, ...PG_BOSS],
  ORDERED,
);
ordering.lines.push({ work: 'The same, against plain jobs', ...OF_PLAIN_DRAIN, atLeast: 1 / 3 });

export const flowControl: Row[] = [
  {
    name: 'features-unused',
    runs: { ours: draining({ count, work: { idleQueues: 10, limitIdleQueues: true } }) },
    lines: [
      {
        work: 'The plain drain, in a process whose other queues have limits',
        ...OF_PLAIN_DRAIN,
        atLeast: 0.95,
      },
    ],
  },
  {
    name: 'unique',
    rounds: NOISY_ROUNDS,
    runs: onEach(
      ['ours', ...POSTGRES_PRODUCERS],
      enqueuing((producer, ms) => producer.bulkRate(1000, ms, { uniqueRun: 1000 }), 'unique'),
    ),
    lines: [
      {
        work: '`enqueueMany` with unique keys, half of them duplicates',
        ...JOBS_PER_SECOND,
        against: POSTGRES_PRODUCERS,
        atLeast: 2,
      },
    ],
  },
  ordering,
  {
    name: 'groups',
    runs: { ours: draining({ count, shape: { groups: 10_000 } }) },
    lines: [{ work: 'Drain 200,000 over 10,000 groups', ...OF_PLAIN_DRAIN, atLeast: 1 / 3 }],
  },
  {
    ...twiceThePeers('group-concurrency', 'The same, 2 at once per group', PG_BOSS, GROUP_LIMITED),
    rounds: NOISY_ROUNDS,
  },
  twiceThePeers('global-concurrency', 'Drain 20,000, 12 at once in the cluster', ['bullmq-pg'], {
    count: 20_000,
    work: { globalConcurrency: 12 },
  }),
  twiceThePeers('rate-limit', 'Drain 100,000 under a rate limit never reached', ['bullmq-pg'], {
    count: 100_000,
    work: { rateLimit: { max: 1_000_000, per: 1000 } },
  }),
  {
    name: 'shared-limit',
    runs: {
      ours: draining({ count, work: { rateLimit: { max: 1_000_000, per: 1000, name: 'api' } } }),
    },
    lines: [
      {
        work: 'Drain 200,000 under a named rate limit never reached',
        ...OF_PLAIN_DRAIN,
        atLeast: 0.7,
      },
    ],
  },
  besideHotspot('hot-key', 'The ordering keys, behind a million jobs of one key', 'ordering', {
    ...ORDERED,
    behind: { ...MILLION, orderingKeys: 1 },
  }),
  besideHotspot(
    'hot-group',
    'The limited groups, behind a million jobs of one group',
    'group-concurrency',
    { ...GROUP_LIMITED, behind: { ...MILLION, groups: 1 } },
  ),
  {
    name: 'small-tenant',
    rounds: 1,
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
    rounds: 1,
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
