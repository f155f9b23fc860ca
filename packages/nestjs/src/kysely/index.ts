import { CompiledQuery, type Kysely, type Transaction } from 'kysely';
import type { Pool } from 'pg';
import { messageOf, NO_ACTIVE_TRANSACTION } from '@pg-queue/common';
import type { DataLayer } from '../layers/data-layer.js';
import { unlogged } from '../layers/pg-layer.js';
import { PostgresJsIntrospector } from './postgres-js-dialect.js';

export { type PostgresJs, postgresJsDialect } from './postgres-js-dialect.js';

/** The `dataLayer` for Kysely. `pool` is its dialect's `Pool`, if that is not the option `connection`. */
export function kyselyLayer<Database>(
  db: Kysely<Database>,
  pool?: Pool,
): DataLayer<Transaction<Database>> {
  return {
    name: 'Kysely',
    client: db,
    pool: db.introspection instanceof PostgresJsIntrospector ? undefined : (pool ?? 'connection'),
    hasBuilders: true,
    accepts: (value) => (value as Kysely<Database>).isTransaction === true,
    transaction: (work) => db.transaction().execute(work),
    query: async (tx, sql, values) =>
      (await tx.executeQuery(CompiledQuery.raw(sql, unlogged(values)))).rows,
    // Kysely's refusals of an ended transaction have no code.
    driverError: (error) =>
      /^Transaction (is|was) /.test(messageOf(error)) ? { code: NO_ACTIVE_TRANSACTION } : undefined,
  };
}
