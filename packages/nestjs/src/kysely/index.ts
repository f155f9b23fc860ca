import { Logger } from '@nestjs/common';
import { CompiledQuery, type Kysely, type Transaction } from 'kysely';
import type { Pool } from 'pg';
import { messageOf, NO_ACTIVE_TRANSACTION, warnOnce } from '@pg-queue/common';
import type { DataLayer } from '../layers/data-layer.js';
import { isPool, unlogged } from '../layers/pg-layer.js';

/** What we use of postgres.js. */
export interface PostgresJs {
  reserve(): Promise<object>;
}

interface Reserved {
  unsafe: (sql: string, values: unknown, options: object) => unknown;
  release: () => void;
}

const logger = new Logger('PgQueue');
/** The instances that have shown us a connection, and so will tell of its loss. */
const guarded = new WeakSet<PostgresJs>();

/** The `dataLayer` for Kysely. `driver` is its dialect's postgres.js, or its `Pool` if that is not `connection`. */
export function kyselyLayer<Database>(
  db: Kysely<Database>,
  driver?: Pool | PostgresJs,
): DataLayer<Transaction<Database>> {
  const pool = isPool(driver) ? driver : undefined;
  let isSafe = pool !== undefined;
  const markSafe = (): void => void (isSafe = true);
  if (driver && !isPool(driver)) surviveLostConnections(driver);
  return {
    name: 'Kysely',
    client: db,
    pool,
    accepts: (value) => (value as Kysely<Database>).isTransaction === true,
    transaction: (work) => db.transaction().execute(work),
    async query(tx, sql, values) {
      const { rows } = await tx.executeQuery(CompiledQuery.raw(sql, unlogged(values, markSafe)));
      if (isSafe || guarded.has(driver as PostgresJs)) return rows;
      warnOnce(
        logger,
        'Kysely on postgres.js ends the process if a connection is lost in mid-transaction. ' +
          (driver
            ? 'This version of postgres.js does not let us prevent that, so prefer pg.'
            : 'To prevent that, pass the postgres.js instance, as in kyselyLayer(db, sql).'),
      );
      return rows;
    },
    // Kysely's refusals of an ended transaction have no code.
    driverError: (error) =>
      /^Transaction (is|was) /.test(messageOf(error)) ? { code: NO_ACTIVE_TRANSACTION } : undefined,
  };
}

/**
 * postgres.js goes on writing to a reserved connection that has closed. That ends the process, or if it
 * has reconnected, runs the rest of a transaction outside it. Here such a statement fails.
 */
function surviveLostConnections(postgres: PostgresJs): void {
  if (guarded.has(postgres)) return;
  const reserve = postgres.reserve.bind(postgres);
  postgres.reserve = async () => {
    const reserved = (await reserve()) as Reserved;
    const { unsafe, release } = reserved;
    let loss: Error | undefined;
    // By these two hooks, postgres.js's own `begin` hears of a loss.
    const onexecute = (connection: { onclose?: (error: Error) => void }): unknown => {
      guarded.add(postgres);
      return (connection.onclose = (error) => (loss = error));
    };
    reserved.unsafe = (sql, values = [], options) =>
      loss ? Promise.reject(loss) : unsafe(sql, values, { ...options, onexecute });
    reserved.release = () => void (loss ?? release());
    return reserved;
  };
}
