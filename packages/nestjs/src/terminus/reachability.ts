import { type Executor, hasCode, performance, PgQueueError } from '@pg-queue/common';
import type { QueueEngine } from '@pg-queue/queue';
import { Probe } from './probe.js';
import { explain, type Verdict, verdictOf } from './verdict.js';

// Kubernetes gives a probe one second by default.
const TIMING = { cacheMs: 1000, patienceMs: 800 };

const POOL_IS_SLOW =
  'Postgres answers, but not in time through the pool. Raise poolSize if this lasts.';
const RECONNECTING = 'The listener is reconnecting; jobs are found by polling meanwhile.';
const LEASE_LAPSED = 'The process cannot renew its lease, so it starts no jobs. Its log says why.';

async function ping(route: Executor): Promise<void> {
  if ((await route.query('show transaction_read_only')) === 'off') return;
  throw new PgQueueError('DATABASE_UNAVAILABLE', 'Postgres is read-only.');
}

/** Asks on the pool and on the listener connection, which tells a busy pool from an absent server. */
export class Reachability {
  private readonly pool = new Probe(() => ping(this.engine.database.pool), TIMING);
  private readonly session = new Probe(() => ping(this.engine.connection), TIMING);

  constructor(
    private readonly engine: QueueEngine,
    /** `listener: false` was chosen, so the lack of notifications is no trouble. */
    private readonly pollsByChoice: boolean,
  ) {}

  /** Whether Postgres answers on the connection that waits for no pool. */
  serverAnswers(): Promise<boolean> {
    return this.session.read().then(
      () => true,
      () => false,
    );
  }

  async check(): Promise<Verdict> {
    const [[pool], serverAnswers] = await Promise.all([
      Promise.allSettled([this.pool.read()]),
      this.serverAnswers(),
    ]);
    const { connection, lease, notifier } = this.engine;
    const failures: string[] = [];
    const warnings: string[] = [];
    if (pool.status === 'rejected') {
      if (serverAnswers && isDelay(pool.reason)) warnings.push(POOL_IS_SLOW);
      else failures.push(explain(pool.reason));
    } else if (!connection.connected) warnings.push(RECONNECTING);
    const hasLapsed = lease.loop.isRunning && !lease.term?.isSafeAt(performance.now());
    if (hasLapsed && failures.length === 0) failures.push(LEASE_LAPSED);
    if (connection.unavailableReason && !this.pollsByChoice) {
      warnings.push(connection.unavailableReason);
    }
    return verdictOf(failures, warnings, { listener: notifier.state });
  }
}

/** Whether a statement only had to wait too long, as it does for a busy pool or pooler. */
export function isDelay(error: unknown): boolean {
  const codes = ['WAIT_TIMEOUT', 'POOL_EXHAUSTED', 'OUTCOME_UNKNOWN'] as const;
  return codes.some((code) => hasCode(error, code));
}
