import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../ledger/ledger.js';
import type { Random } from '../random.js';
import type { Agent } from './agent.js';
import type { Stage } from './stage.js';

interface Scene {
  stage: Stage;
  victim: Agent;
  random: Random;
  /** Writes into the ledger that the fault lasted from its start, or from `from`, until now. */
  record(from?: number): void;
}

interface FaultKind {
  /** Whether the queue may take the victim's jobs away for it. Through the others it keeps them. */
  dispossesses: boolean;
  /** Such a fault records its own time, from the last moment whose commits are safe. */
  losesCommits?: true;
  strike(scene: Scene): Promise<unknown>;
}

/** Well within the three renewals that a process may miss. */
const briefly = ({ random }: Scene): Promise<void> => sleep(random.between(100, 500));

async function pastLease({ stage, victim, random }: Scene): Promise<void> {
  await stage.leaseLost(victim);
  await sleep(random.between(100, 500));
}

function freeze(wait: (scene: Scene) => Promise<void>): FaultKind['strike'] {
  return async (scene) => {
    scene.victim.process.freeze();
    await wait(scene);
    scene.victim.process.thaw();
  };
}

/** What was sent meanwhile arrives late. */
function silence(wait: (scene: Scene) => Promise<void>): FaultKind['strike'] {
  return async (scene) => {
    scene.victim.proxy.silence();
    await wait(scene);
    scene.victim.proxy.resume();
  };
}

const faults = {
  kill: { dispossesses: true, strike: ({ victim }) => victim.kill() },
  sigterm: { dispossesses: false, strike: ({ victim }) => victim.terminate() },
  'short freeze': { dispossesses: false, strike: freeze(briefly) },
  'long freeze': { dispossesses: true, strike: freeze(pastLease) },
  'short silence': { dispossesses: false, strike: silence(briefly) },
  'long silence': { dispossesses: true, strike: silence(pastLease) },
  'cut sockets': { dispossesses: false, strike: async ({ victim }) => victim.proxy.cut() },

  // What was sent meanwhile never arrives.
  'black hole': {
    dispossesses: true,
    async strike({ victim, random }) {
      victim.proxy.silence();
      await sleep(random.between(500, 4000));
      victim.proxy.cut();
      victim.proxy.resume();
    },
  },

  'lost reply': {
    dispossesses: false,
    async strike({ victim, random, record }) {
      const own = victim.plan.role === 'worker' ? [/claim_jobs/, /record_outcomes/] : [/enqueue_/];
      const dropped = victim.proxy.dropReply(random.pick([...own, /COMMIT/]));
      // The statement may be a long time coming.
      const inTime = await Promise.race([dropped, sleep(1000)]);
      if (!inTime) void dropped.then(() => record(now()));
    },
  },

  'killed backends': {
    dispossesses: false,
    async strike({ stage, victim }) {
      const ports = victim.proxy.connections.map((connection) => connection.clientPort);
      const sql =
        'select pg_terminate_backend(pid) from pg_stat_activity where client_port = any ($1)';
      // This fails only if a crash has just ended them anyway.
      await stage.server.query(sql, [ports]).catch(() => undefined);
    },
  },

  'postgres crash': {
    dispossesses: false,
    strike: ({ stage, random }) => stage.server.crash(random.between(0, 4000)),
  },

  'crash before flush': {
    dispossesses: true,
    losesCommits: true,
    strike: async ({ stage, random, record }) =>
      record(await stage.server.crashBeforeFlush(random.between(200, 1000))),
  },

  failover: {
    dispossesses: true,
    losesCommits: true,
    strike: async ({ stage, random, record }) =>
      record(await stage.server.failOver(random.between(200, 1500), () => stage.redirect())),
  },
} satisfies Record<string, FaultKind>;

export type FaultName = keyof typeof faults;
export const FAULTS: Record<FaultName, FaultKind> = faults;

/** The faults of a run on a bare Postgres. */
export const LOSSLESS_FAULTS = (Object.keys(FAULTS) as FaultName[]).filter(
  (kind) => !FAULTS[kind].losesCommits,
);

/** A graceful shutdown that takes longer has had to give up on handlers or on their outcomes. */
const GRACEFUL_MS = 3000;

/** Strikes one process that no other fault is busy with, and replaces it if that ends it. */
export async function strike(
  kind: FaultName,
  victim: Agent,
  stage: Stage,
  random: Random,
): Promise<void> {
  const startedAt = now();
  const { losesCommits } = FAULTS[kind];
  const record = (from = startedAt): void => {
    const gaveUp = kind === 'sigterm' && now() - from > GRACEFUL_MS;
    const dispossesses = FAULTS[kind].dispossesses || gaveUp;
    const name = kind === 'postgres crash' || losesCommits ? 'all' : victim.plan.name;
    stage.ledger.write({ type: 'fault', kind, victim: name, from, dispossesses, losesCommits });
  };
  stage.available.delete(victim);
  await FAULTS[kind].strike({ stage, victim, random, record });
  if (!losesCommits) record();
  if (victim.process.exit) return stage.boot(victim.plan.role);
  // Time to renew its lease, so that two harmless faults do not add up to a lost one.
  await sleep(1000);
  stage.available.add(victim);
}
