import type { Pool, PoolClient } from 'pg';
import {
  type Executor,
  firstValue,
  type QueryOptions,
  type SqlValue,
  textQuery,
  type TextRow,
  withDeadline,
} from '../../../common/src/index.js';
import { acquire } from './acquire.js';
import { isConflict, outcomeUnknown, spoilsConnection, statementError } from './database-errors.js';
import { ForeignTransaction, outsideTransaction } from './foreign-transaction.js';

export const REPLY_TIMEOUT_MS = 12_000;
const CONFLICT_RETRIES = 3;

// The failing query rejects too; a client with no listener would crash the process.
const ignoreClientError = (): void => undefined;

/**
 * Runs single statements on the app's own pool, with the deadlines that pg lacks. It goes past the
 * ORM, whose logger would print payloads and whose methods may follow an ambient transaction.
 */
export class PoolExecutor implements Executor {
  private forceReadCommitted = false;

  constructor(private readonly getPool: () => Pool | undefined) {}

  /** Claims need READ COMMITTED. Where the server's default differs, each statement asks for it. */
  async adaptToServer(): Promise<void> {
    const isolation = await this.query('show default_transaction_isolation');
    this.forceReadCommitted = isolation !== 'read committed';
  }

  query(sql: string, values?: readonly SqlValue[], options?: QueryOptions): Promise<string | null> {
    return this.queryRows(sql, values, options).then(firstValue);
  }

  async queryRows(
    sql: string,
    values: readonly SqlValue[] = [],
    { timeoutMs = REPLY_TIMEOUT_MS }: QueryOptions = {},
  ): Promise<TextRow[]> {
    for (let retries = 0; ; retries++) {
      const client = await acquire(this.getPool());
      // Without parameters it may be a script, or a command that no transaction block allows.
      const inBlock = this.forceReadCommitted && values.length > 0;
      let spoiled = false;
      client.on('error', ignoreClientError);
      try {
        const send = inBlock ? readCommittedQuery : textQuery;
        const reply = outsideTransaction(client, () => send(client, sql, values));
        return await withDeadline(reply, timeoutMs, () =>
          outcomeUnknown(`no reply in ${timeoutMs} ms`),
        );
      } catch (cause) {
        if (cause instanceof ForeignTransaction) {
          spoiled = true;
          continue;
        }
        const error = statementError(cause);
        spoiled = inBlock || spoilsConnection(error);
        if (!isConflict(error) || retries >= CONFLICT_RETRIES) throw error;
      } finally {
        if (!spoiled) client.off('error', ignoreClientError);
        client.release(spoiled);
      }
    }
  }
}

async function readCommittedQuery(
  client: PoolClient,
  sql: string,
  values: readonly SqlValue[],
): Promise<TextRow[]> {
  await client.query(
    `begin isolation level read committed;
     set local idle_in_transaction_session_timeout = '30s';
     set local statement_timeout = '10min'`,
  );
  const reply = await textQuery(client, sql, values);
  await client.query('commit');
  return reply;
}
