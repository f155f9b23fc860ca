import { is, sql, type SQL } from 'drizzle-orm';
import { PgTransaction, type PgTransactionConfig } from 'drizzle-orm/pg-core';
import { PgQueueError } from '@pg-queue/common';
import type { DataLayer } from '../layers/data-layer.js';
import { isClient, isPool, unlogged } from '../layers/pg-layer.js';
import { notOpen } from '../layers/pg-session.js';

interface Executes {
  execute(query: SQL): PromiseLike<unknown>;
}

/** What we use of a Drizzle database. */
export interface DrizzleDatabase<Tx> {
  $client?: unknown;
  /** Set by `withReplicas`, whose transactions are this one's. */
  $primary?: object;
  transaction<T>(work: (tx: Tx) => Promise<T>, config?: PgTransactionConfig): Promise<T>;
}

/** What we have seen of a transaction, kept on it and on its savepoints. */
const SEEN = Symbol.for('nestjs-pg-queue.drizzle');
interface Seen {
  isOver?: boolean;
  /** A savepoint's callback may outlive the transaction around it. */
  outer?: Seen;
}
type Followed = DrizzleDatabase<object> & { [SEEN]?: Seen };

/** The `dataLayer` for Drizzle, on `pg` or postgres.js. `config` is for the transactions that we open. */
export function drizzleLayer<Tx extends Executes>(
  db: DrizzleDatabase<Tx>,
  config?: PgTransactionConfig,
): DataLayer<Tx> {
  if (isClient(db.$client)) {
    throw new PgQueueError(
      'INVALID_OPTION',
      "drizzleLayer needs a database on a pg Pool. On one Client, transactions run into each other, so one job's commit would keep a failed job's writes.",
    );
  }
  if (db.$client) follow((db.$primary ?? db) as Followed, {});
  return {
    name: 'Drizzle',
    client: db,
    pool: isPool(db.$client) ? db.$client : undefined,
    hasBuilders: true,
    accepts: (value) => is(value, PgTransaction),
    transaction: (work) => db.transaction(work, config),
    async query(tx, text, values) {
      for (let seen = (tx as Partial<Followed>)[SEEN]; seen; seen = seen.outer) {
        if (seen.isOver) throw notOpen();
      }
      const parts = text.split(/\$\d+/);
      const statement = sql(Object.assign(parts, { raw: parts }), ...unlogged(values));
      // postgres.js gives the rows themselves.
      const result = (await tx.execute(statement)) as unknown[] | { rows: unknown[] };
      return Array.isArray(result) ? result : result.rows;
    },
  };
}

/**
 * A transaction of Drizzle's does not know that it has ended, and goes on using a connection that may be
 * in another by then. So we note the end of each one that `parent` opens.
 */
function follow(parent: Followed, outer: Seen): void {
  if (parent[SEEN]) return;
  parent[SEEN] = outer;
  const transaction = parent.transaction.bind(parent);
  parent.transaction = (work, config) => {
    const seen: Seen = { outer };
    const run = async (tx: object): Promise<Awaited<ReturnType<typeof work>>> => {
      follow(tx as Followed, seen);
      try {
        return await work(tx);
      } finally {
        seen.isOver = true;
      }
    };
    // postgres.js gives a transaction up while its callback runs, if the connection is lost.
    return transaction(run, config).finally(() => (seen.isOver = true));
  };
}
