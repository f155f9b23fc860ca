import { is, sql, type SQL } from 'drizzle-orm';
import { PgTransaction, type PgTransactionConfig } from 'drizzle-orm/pg-core';
import { PgQueueError } from '@pg-queue/common';
import type { DataLayer } from '../layers/data-layer.js';
import { isClient, isPool, surviveLostConnections } from '../layers/pg-layer.js';

interface Executes {
  execute(query: SQL): PromiseLike<unknown>;
}

/** What we use of a Drizzle database. */
export interface DrizzleDatabase<Tx> {
  $client?: unknown;
  transaction<T>(work: (tx: Tx) => Promise<T>, config?: PgTransactionConfig): Promise<T>;
}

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
  if (isPool(db.$client)) surviveLostConnections(db.$client);
  return {
    name: 'Drizzle',
    client: db,
    accepts: (value) => is(value, PgTransaction),
    transaction: (work) => db.transaction(work, config),
    async query(tx, text, values) {
      const parts = text
        .split(/\$\d+/)
        .map((part, index) => (index ? sql`${values[index - 1]}${sql.raw(part)}` : sql.raw(part)));
      // postgres.js gives the rows themselves.
      const result = (await tx.execute(sql.join(parts))) as unknown[] | { rows: unknown[] };
      return Array.isArray(result) ? result : result.rows;
    },
  };
}
