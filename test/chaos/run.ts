import { setTimeout as sleep } from 'node:timers/promises';
import {
  createDatabase,
  createScratch,
  startCluster,
  type TestDatabase,
  until,
} from '../support/index.js';
import { DELIVERY } from './ledger/delivery.js';
import { APP_TABLES, collectEvidence, type Evidence } from './ledger/evidence.js';
import { History } from './ledger/history.js';
import { type Finding, judge } from './ledger/invariant.js';
import { Ledger } from './ledger/ledger.js';
import { Random } from './random.js';
import type { Agent } from './stage/agent.js';
import { type FaultName, FAULTS, strike } from './stage/faults.js';
import { Stage } from './stage/stage.js';
import { WORKLOADS } from './workloads/index.js';

export interface ChaosOptions {
  seed: number;
  /** Faults go on until this many jobs have committed, and each kind of fault has struck. */
  jobs: number;
  producers?: number;
  workers?: number;
  queues?: string[];
  faults?: FaultName[];
  /** Where to keep the ledger. By default it is removed. */
  folder?: string;
  /** Runs once the schema is there, before the first job. */
  prepare?(db: TestDatabase): Promise<unknown>;
  onFault?(kind: FaultName, victim: string, committed: number): void;
}

const FAULTS_AT_ONCE = 2;
const MOST_JOBS_PER_SECOND = 10_000;
const SHORTEST_SECONDS = 12;
/** A queue that has not got shorter for this long, with no fault going on, is stuck. */
const STUCK_MS = 30_000;

/** Runs producers and workers under faults, lets the queue drain, and returns what they left. */
export async function runChaos(options: ChaosOptions): Promise<Evidence> {
  const { seed, jobs, producers = 2, workers = 3, folder = createScratch().path } = options;
  // As in production: a commit returns only once it is on disk.
  const cluster = await startCluster({ fsync: true, settings: { synchronous_commit: 'on' } });
  const db = await createDatabase(cluster);
  await db.query(APP_TABLES);

  const ledger = new Ledger(folder, 'stage');
  const stage = new Stage(cluster, db, ledger, {
    seed,
    folder,
    url: db.url,
    queues: options.queues ?? WORKLOADS.map(({ queue }) => queue),
    jobsPerSecond: Math.min(MOST_JOBS_PER_SECOND, jobs / SHORTEST_SECONDS) / producers,
  });
  await Promise.all(
    Array.from({ length: producers + workers }, (_, i) =>
      stage.boot(i < producers ? 'producer' : 'worker'),
    ),
  );
  await options.prepare?.(db);

  // The proxies live in this process, so when it stalls, every connection does.
  const stopRecording = ledger.recordStalls('all');
  stage.startProducing();
  await sleep(1000);
  await strikeUntilDone(stage, options);
  await stage.stopProducing();
  await drain(db);
  await Promise.all([...stage.available].map((agent) => agent.terminate()));
  stopRecording();

  const evidence = await collectEvidence(db, folder);
  await cluster.destroy();
  return evidence;
}

/** Deals the faults from a shuffled deck, so that even a short run meets each. */
async function strikeUntilDone(stage: Stage, options: ChaosOptions): Promise<void> {
  const { seed, jobs, faults = Object.keys(FAULTS) as FaultName[] } = options;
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

async function drain(db: TestDatabase): Promise<void> {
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
      return; // The ledger names the jobs.
    }
    await sleep(200);
  }
}

/** Judges the evidence by every invariant, or by those whose names start with `only`. */
export function verify(evidence: Evidence, only = ''): Record<string, Finding> {
  const all = [DELIVERY, ...WORKLOADS.map((workload) => workload.invariants ?? {})];
  const chosen = all.flatMap(Object.entries).filter(([name]) => name.startsWith(only));
  return judge(new History(evidence), Object.fromEntries(chosen));
}
