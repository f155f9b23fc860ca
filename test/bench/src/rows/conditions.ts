import { setTimeout as sleep } from 'node:timers/promises';
import { atPort, startPooler, startProxy } from '../../../support/index.js';
import { times } from '../../../support/times.js';
import { drain, type DrainPlan } from '../trial/drain.js';
import type { Trial } from '../trial/trial.js';
import { draining, JOBS_PER_SECOND, OF_PLAIN_DRAIN, onEach } from './row.js';
import type { Figures, Row, Run } from './row.js';
import { timeWaits } from './waiting.js';

/** The fastest peer at the plain drain. */
const PEER = 'graphile-2000';
const count = 200_000;

function againstPeer(name: string, work: string, run: Run): Row {
  const lines = [{ work, ...JOBS_PER_SECOND, against: [PEER] }];
  return { name, runs: onEach(['ours', PEER], run), lines };
}

function againstPlain(name: string, work: string, plan: Partial<DrainPlan>, atLeast?: number): Row {
  return {
    name,
    runs: { ours: draining({ count, ...plan }) },
    lines: [{ work, ...OF_PLAIN_DRAIN, atLeast }],
  };
}

/** A plain drain whose worker reaches the database by another route. */
function drainThrough(reroute: (trial: Trial) => Promise<void>): Run {
  return (trial) => drain(trial, { count: trial.scaled(count), before: () => reroute(trial) });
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
  againstPeer('processes', 'Drain with 4 worker processes', draining({ count, processes: 4 })),
  {
    name: 'wake-50',
    rounds: 1,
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
  againstPeer('network', 'Drain with 2 ms added to each round trip', drainThrough(slowNetwork)),
  {
    name: 'pgbouncer',
    runs: { ours: drainThrough(pgBouncer) },
    lines: [{ work: 'Drain through PgBouncer in transaction mode', ...OF_PLAIN_DRAIN }],
  },
  againstPeer(
    'payload-10kb',
    'Drain 20,000 payloads of 10 KB',
    draining({ count: 20_000, shape: { bytes: 10_000 } }),
  ),
  againstPlain('priorities', 'Drain with ten priorities mixed', {
    shape: { priorities: times(10, (priority) => priority) },
  }),
  againstPlain(
    'kinds',
    'Drain with 60 kinds, each with its handler',
    { shape: { kinds: 60 }, work: { kinds: 60 } },
    0.9,
  ),
  againstPlain('failures', 'Drain with a tenth of the jobs failing', {
    work: { failing: true, quiet: true },
  }),
  againstPlain('request-scope', 'Drain with a request-scoped handler', {
    work: { requestScoped: true },
  }),
  {
    name: 'codec',
    runs: { ours: draining({ count, feature: 'codec' }) },
    lines: [
      { work: 'Drain with payloads that aesGcmCodec encrypts', ...OF_PLAIN_DRAIN, atLeast: 0.5 },
    ],
  },
  againstPlain('validation', 'Drain with a Zod schema', { work: { validated: true } }),
  againstPlain(
    'enhancers',
    'Drain with an interceptor and a DTO',
    { work: { enhanced: true } },
    0.5,
  ),
  againstPlain('tracing', 'Drain with every run traced', { work: { traced: true } }, 0.5),
];
