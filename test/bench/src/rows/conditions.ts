import { setTimeout as sleep } from 'node:timers/promises';
import { atPort, startPooler, startProxy } from '../../../support/index.js';
import { times } from '../../../support/times.js';
import { drain } from '../trial/drain.js';
import type { Trial } from '../trial/trial.js';
import { BACKLOG, draining, JOBS_PER_SECOND, OF_PLAIN_DRAIN, onEach, peersBacklog } from './row.js';
import type { Figures, Plan, Row, Run } from './row.js';
import { timeWaits } from './waiting.js';

/** The fastest peer at the plain drain. */
const PEER = 'graphile-2000';

export function againstPlain(name: string, work: string, plan: Plan, atLeast?: number): Row {
  return {
    name,
    runs: { ours: draining(plan) },
    lines: [{ work, ...OF_PLAIN_DRAIN, atLeast }],
  };
}

/** A plain drain whose worker reaches the database by another route. */
function drainThrough(reroute: (trial: Trial) => Promise<void>): Run {
  return (trial) =>
    drain(trial, {
      count: trial.enough(BACKLOG, peersBacklog(trial)),
      before: () => reroute(trial),
    });
}

async function slowNetwork(trial: Trial): Promise<void> {
  const proxy = await startProxy(trial.setup.url);
  trial.onClose(proxy.close);
  proxy.delay = 1;
  trial.setup.url = proxy.url;
}

async function pgBouncer(trial: Trial): Promise<void> {
  const { setup } = trial;
  const pooler = await startPooler(setup.url);
  trial.onClose(pooler.stop);
  setup.listenerUrl = setup.url;
  setup.url = atPort(setup.url, pooler.port);
}

async function wakeFifty(trial: Trial): Promise<Figures> {
  await trial.prepare();
  // Each worker is a Nest app with its own pool and listener; ten share a process, which Nest would
  // warn about.
  const processes = await Promise.all(times(5, () => trial.worker()));
  for (let app = 0; app < trial.scaled(10, 2); app++) {
    await Promise.all(processes.map((worker) => worker.work({ concurrency: 10, quiet: true })));
  }
  const waits = await timeWaits(trial, processes, trial.scaled(100, 20));

  const producer = await trial.producer();
  await sleep(500);
  const sentDuring = async (ms: number): Promise<number> => {
    const counts = await Promise.all(processes.map((worker) => worker.statementsDuring(ms)));
    return counts.reduce((sum, each) => sum + each);
  };
  // Both periods are a whole number of polls and renewals. Jobs are too far apart to share anything.
  const [ms, jobs] = [10_000, 20];
  const idle = await sentDuring(ms);
  const [busy] = await Promise.all([sentDuring(ms), producer.sendTimed(jobs, (1000 * jobs) / ms)]);
  return { ...waits, statements: (busy - idle) / jobs, idle: (1000 * idle) / ms };
}

export const conditions: Row[] = [
  {
    name: 'slow-handlers',
    runs: { ours: draining({ work: { concurrency: 200, handlerMs: 10 } }) },
    lines: [
      {
        work: '10 ms handlers, concurrency 200, which allow 20,000 a second',
        ...JOBS_PER_SECOND,
        atLeast: 18_000,
      },
    ],
  },
  {
    name: 'wake-50',
    runs: { ours: wakeFifty },
    lines: [
      { work: '50 idle workers woken by one job: median wait', figure: 'median', unit: 'ms' },
      {
        work: 'The same: what a job adds to all that they send',
        figure: 'statements',
        unit: 'statements',
        atMost: 6,
      },
      {
        work: 'What the 50 send with no jobs, for leases and polls',
        figure: 'idle',
        unit: 'statements/s',
      },
    ],
  },
  {
    name: 'network',
    runs: onEach(['ours', PEER], drainThrough(slowNetwork)),
    lines: [
      { work: 'Drain with 2 ms added to each round trip', ...JOBS_PER_SECOND, against: [PEER] },
    ],
  },
  {
    name: 'pgbouncer',
    runs: { ours: drainThrough(pgBouncer) },
    lines: [{ work: 'Drain through PgBouncer in transaction mode', ...OF_PLAIN_DRAIN }],
  },
  againstPlain('priorities', 'Drain with ten priorities mixed', {
    shape: { priorities: times(10, (priority) => priority) },
  }),
  {
    ...againstPlain(
      'kinds',
      'Drain with 60 kinds, each with its handler',
      { shape: { kinds: 60 }, work: { kinds: 60 } },
      0.9,
    ),
    rounds: 2,
  },
  {
    ...againstPlain(
      'failures',
      'Drain with a tenth of the jobs failing',
      { work: { failing: true, quiet: true } },
      0.8,
    ),
    rounds: 2,
  },
  againstPlain('request-scope', 'Drain with a request-scoped handler', {
    work: { requestScoped: true },
  }),
  againstPlain(
    'codec',
    'Drain with payloads that aesGcmCodec encrypts',
    { count: 700_000, feature: 'codec' },
    0.5,
  ),
  againstPlain('validation', 'Drain with a Zod schema', { work: { validated: true } }),
  againstPlain(
    'enhancers',
    'Drain with an interceptor and a DTO',
    { work: { enhanced: true } },
    0.5,
  ),
  againstPlain('tracing', 'Drain with every run traced', { work: { traced: true } }, 0.5),
];
