import { CompiledQuery, type Kysely, type Transaction } from 'kysely';
import { messageOf, NO_ACTIVE_TRANSACTION } from '@pg-queue/common';
import type { DataLayer } from '../layers/data-layer.js';

/** The `dataLayer` for Kysely, on `pg` or postgres.js. */
export function kyselyLayer<Database>(db: Kysely<Database>): DataLayer<Transaction<Database>> {
  return {
    name: 'Kysely',
    client: db,
    accepts: (value) => (value as Kysely<Database>).isTransaction === true,
    transaction: (work) => db.transaction().execute(work),
    query: async (tx, sql, values) => (await tx.executeQuery(CompiledQuery.raw(sql, values))).rows,
    // Kysely's refusals of an ended transaction have no code.
    driverError: (error) =>
      /^Transaction (is|was) /.test(messageOf(error)) ? { code: NO_ACTIVE_TRANSACTION } : undefined,
  };
}
