import type { Pool } from 'pg';
import { type Executor, Semaphore } from '@pg-queue/common';
import type { EngineHost, Finish } from '../../model/host.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import type { Attempt } from '../ownership/attempt.js';
import type { BackgroundWriter } from '../ownership/background-writer.js';
import { markWatched } from './calls.js';
import { type OwnTransaction, scopes } from './scope.js';

interface TransactionPlan<T> {
  /** Throws if the transaction is not wanted after its wait for a connection. */
  check: () => void;
  work: (manager: unknown, sql: Executor) => Promise<T>;
  finish?: Finish<T>;
}

// A frozen process must not hold its locks, or the vacuum horizon, for ever. A handler that needs
// longer can `set local` its own.
const TIMEOUTS = `
set local statement_timeout = '15min';
set local lock_timeout = '1min';
set local idle_in_transaction_session_timeout = '1min'`;

/** By pool, since several modules may share one. */
const connectionSlots = new WeakMap<Pool, Semaphore>();

/** These transactions leave a fifth of the pool free, for the app and for their own other queries. */
function slotsOf(pool: Pool): Semaphore {
  const slots =
    connectionSlots.get(pool) ?? new Semaphore(Math.max(1, Math.floor(pool.options.max * 0.8)));
  connectionSlots.set(pool, slots);
  return slots;
}

/** Opens the transactions of `completeWith` and of steps, at the app's own isolation level. */
export class AttemptTransactions {
  private isolation?: string | null;

  constructor(
    private readonly database: QueueDatabase,
    private readonly writers: readonly BackgroundWriter[],
    readonly host: EngineHost,
  ) {
    this.isolation = host.isolationLevel;
  }

  /**
   * Whether our own reads must stay out of these transactions, at the cost of a second connection. At
   * SERIALIZABLE, a read of steps would conflict with each step that another job stores nearby.
   */
  get readsApart(): boolean {
    return /^serializable$/i.test(this.isolation ?? '') && (this.host.pool()?.options.max ?? 0) > 1;
  }

  async run<T>(attempts: readonly Attempt[], plan: TransactionPlan<T>): Promise<T> {
    const pool = this.host.pool();
    this.isolation ??= await this.database.pool.query('show default_transaction_isolation');
    // One inside another must not wait for the slot that the outer one holds.
    const isNested = scopes.getStore()?.transaction?.pool === pool;
    const leave = pool && !isNested ? await slotsOf(pool).enter() : undefined;
    let resumes: (() => void)[] = [];
    try {
      if (!/^read /i.test(this.isolation as string)) {
        // Above READ COMMITTED, the transaction fails if another changes the job's row meanwhile. So
        // progress and the log wait, and the job is marked as watched now, which a later watcher would do.
        resumes = await Promise.all(
          attempts.flatMap((attempt) => this.writers.map((writer) => writer.pause(attempt))),
        );
        await this.database.call(markWatched, { ids: attempts.map(({ id }) => id), waits: true });
      }
      return await this.transact(attempts, plan);
    } finally {
      for (const resume of resumes) resume();
      leave?.();
    }
  }

  private async transact<T>(
    attempts: readonly Attempt[],
    { check, work, finish }: TransactionPlan<T>,
  ): Promise<T> {
    const { host } = this;
    const transaction: OwnTransaction = {
      manager: undefined,
      pool: host.pool(),
      outerAmbient: host.ambientTransaction(),
      hasCommitted: false,
    };
    // After a rollback it stays ambient, so that a late write is refused and does not commit by itself.
    let onCommit: (() => void) | undefined;
    const { asAmbient } = host;
    const inside = (manager: unknown, sql: Executor): Promise<T> =>
      asAmbient?.(manager, () => work(manager, sql), new Promise((end) => (onCommit = end))) ??
      work(manager, sql);
    const start = (manager: unknown, sql: Executor): Promise<T> => {
      check();
      transaction.manager = manager;
      transaction.sql = sql;
      // A callback that outlives its attempt is not waited for, or it would keep its connection.
      return new Promise<T>((resolve, abandon) => {
        for (const attempt of attempts) (attempt.transactions ??= new Map()).set(sql, abandon);
        scopes.run({ transaction }, inside, manager, sql).then(resolve, abandon);
      }).finally(() => {
        for (const attempt of attempts) attempt.transactions?.delete(sql);
      });
    };
    const value = await host.transact(TIMEOUTS, start, finish);
    transaction.hasCommitted = true;
    onCommit?.();
    return value;
  }
}
