import { setTimeout as sleep } from 'node:timers/promises';
import { createScratch, times, until } from '../support/index.js';
import { DELIVERY } from './ledger/delivery.js';
import { APP_TABLES, CHECK, collectEvidence, type Evidence } from './ledger/evidence.js';
import { History } from './ledger/history.js';
import { type Finding, judge } from './ledger/invariant.js';
import { Ledger, now } from './ledger/ledger.js';
import { DESPITE_LOST_COMMITS, evidenceAfter } from './ledger/lost-commits.js';
import { Random } from './random.js';
import type { Agent } from './stage/agent.js';
import { type ConditionName, CONDITIONS } from './stage/conditions.js';
import { type FaultName, FAULTS, LOSSLESS_FAULTS, strike } from './stage/faults.js';
import { Server } from './stage/server.js';
import { Stage } from './stage/stage.js';
import { WORKLOADS } from './workloads/index.js';

export interface ChaosOptions {
  seed: number;
  /** Faults go on until this many jobs have committed, and each kind of fault has struck. */
  jobs: number;
  producers?: number;
  workers?: number;
  queues?: string[];
  /** Those that lose commits come with `conditions`. */
  faults?: FaultName[];
  conditions?: ConditionName[];
  /** Where to keep the ledger. By default it is removed. */
  folder?: string;
  onFault?(kind: FaultName, victim: string, committed: number): void;
}

/** The evidence of a run's phases. */
export interface Phases {
  /** Under a condition that loses commits, the run starts with a phase in which it does. */
  lossy?: Evidence;
  /** The phase that loses no commit. There is none if the lossy one left jobs stuck. */
  lossless?: Evidence;
}

const LOSSES_IN_DECK = 3;
const FAULTS_AT_ONCE = 2;
const MOST_JOBS_PER_SECOND = 10_000;
const SHORTEST_SECONDS = 12;
/** A queue that has not got shorter for this long, with no fault going on, is stuck. */
const STUCK_MS = 30_000;

/** Runs producers and workers under faults, lets the queue drain, and returns what they left. */
export async function runChaos(options: ChaosOptions): Promise<Phases> {
  const { seed, jobs, producers = 2, workers = 3, folder = createScratch().path } = options;
  const conditions = (options.conditions ?? []).map((name) => CONDITIONS[name]);
  const faults = (options.faults ?? LOSSLESS_FAULTS).filter((kind) =>
    conditions.every(({ rulesOut }) => rulesOut !== kind),
  );
  const losses = conditions.flatMap(({ loss }) => (loss ? times(LOSSES_IN_DECK, () => loss) : []));

  const server = await Server.start(Object.assign({}, ...conditions.map((one) => one.settings)));
  await server.query(APP_TABLES);
  for (const { beforeBoot } of conditions) if (beforeBoot) await server.query(beforeBoot);

  const ledger = new Ledger(folder, 'stage');
  const stage = new Stage(server, ledger, {
    seed,
    folder,
    queues: options.queues ?? WORKLOADS.map(({ queue }) => queue),
    jobsPerSecond: Math.min(MOST_JOBS_PER_SECOND, jobs / SHORTEST_SECONDS) / producers,
    losesCommits: losses.length > 0,
  });
  await Promise.all(
    Array.from({ length: producers + workers }, (_, i) =>
      stage.boot(i < producers ? 'producer' : 'worker'),
    ),
  );
  for (const { afterBoot } of conditions) if (afterBoot) await server.query(afterBoot);

  // The proxies live in this process, so when it stalls, every connection does.
  const stopRecording = ledger.recordStalls('all');
  const { checks, stopChecking } = keepChecking(server);
  let lossy: Evidence | undefined;
  let lossyEndedAt = 0;
  let isDrained = true;
  if (losses.length > 0) {
    isDrained = await runPhase(stage, [...faults, ...losses], { ...options, jobs: jobs / 2 });
    // A throttle's window must not reach into the next phase.
    await sleep(1000);
    lossyEndedAt = now();
    lossy = await collectEvidence(server, folder, checks);
  }
  if (isDrained) await runPhase(stage, faults, options);
  await Promise.all([...stage.available].map((agent) => agent.terminate()));
  stopRecording();
  await stopChecking();

  const all = await collectEvidence(server, folder, checks);
  await server.destroy();
  if (!lossy) return { lossless: all };
  return isDrained ? { lossy, lossless: evidenceAfter(lossy, lossyEndedAt, all) } : { lossy: all };
}

/** Runs `pgqueue.check()` again and again, for at most a twentieth of the time. */
function keepChecking(server: Server): { checks: object[][]; stopChecking(): Promise<void> } {
  const checks: object[][] = [];
  const stop = new AbortController();
  const loop = async (): Promise<void> => {
    while (!stop.signal.aborted) {
      const startedAt = now();
      // A fault may take the server away. A check that cannot run at all fails at the end.
      await server.query<object>(CHECK).then(
        (rows) => checks.push(rows),
        () => undefined,
      );
      const rest = Math.max(1000, 20 * (now() - startedAt));
      await sleep(rest, undefined, { signal: stop.signal, ref: false }).catch(() => undefined);
    }
  };
  const looping = loop();
  return { checks, stopChecking: () => (stop.abort(), looping) };
}

/** Produces under faults, then waits for the queue to drain. Says whether it did. */
async function runPhase(
  stage: Stage,
  faults: FaultName[],
  options: ChaosOptions,
): Promise<boolean> {
  stage.startProducing();
  await sleep(1000);
  await strikeUntilDone(stage, faults, options);
  await stage.stopProducing();
  return drain(stage.server);
}

/** Deals the faults from a shuffled deck, so that even a short run meets each. */
async function strikeUntilDone(
  stage: Stage,
  faults: FaultName[],
  options: ChaosOptions,
): Promise<void> {
  const { seed, jobs } = options;
  const dealer = new Random(`${seed}/deck`);
  let deck = dealer.shuffled(faults);
  let dealt = 0;

  const strikeInTurn = async (): Promise<void> => {
    while (dealt < faults.length || stage.committed < jobs) {
      if (deck.length === 0) deck = dealer.shuffled(faults);
      const kind = deck.pop()!;
      const random = new Random(`${seed}/fault/${++dealt}`);
      // The first deck goes to workers where it takes jobs away, so that every run has rescues.
      const needsWorker = dealt <= faults.length && FAULTS[kind].dispossesses;
      const role = needsWorker || !random.oneIn(3) ? 'worker' : 'producer';
      await sleep(random.between(0, 600));
      const candidates = (): Agent[] =>
        [...stage.available].filter(({ plan }) => plan.role === role);
      while (candidates().length === 0) await sleep(50);
      const victim = random.pick(candidates());
      options.onFault?.(kind, victim.plan.name, stage.committed);
      await strike(kind, victim, stage, random);
    }
  };
  await Promise.all(Array.from({ length: FAULTS_AT_ONCE }, strikeInTurn));
}

async function drain(db: Server): Promise<boolean> {
  const sql = `select from pgqueue.job where queue <> 'tick' and gate is distinct from 'flow'`;
  const countLeft = async (): Promise<number> =>
    (await db.query<{ n: number }>(`select count(*)::int as n from (${sql}) waiting`))[0]!.n;
  for (let left = await countLeft(); left > 0;) {
    const before = left;
    try {
      await until(async () => (left = await countLeft()) < before, {
        timeout: STUCK_MS,
        interval: 300,
      });
    } catch {
      return false; // The ledger names the jobs.
    }
    await sleep(200);
  }
  return true;
}

/** Judges a phase by every invariant that applies to it, or by those whose names start with `only`. */
export function verify(evidence: Evidence, only = ''): Record<string, Finding> {
  const owners = [...WORKLOADS, ...Object.values(CONDITIONS)];
  const all = [DELIVERY, ...owners.map((owner) => owner.invariants ?? {})];
  const isLossy = evidence.entries.some((entry) => entry.type === 'fault' && entry.losesCommits);
  const chosen = all
    .flatMap(Object.entries)
    .filter(([name]) => name.startsWith(only) && (!isLossy || DESPITE_LOST_COMMITS.includes(name)));
  return judge(new History(evidence), Object.fromEntries(chosen));
}
