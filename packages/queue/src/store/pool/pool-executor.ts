import type { Pool, PoolClient } from 'pg';
import {
  cancelStatement,
  Charset,
  type Executor,
  firstValue,
  messageOf,
  type QueryOptions,
  settlesWithin,
  type SqlValue,
  textQuery,
  type TextRow,
  withDeadline,
} from '@pg-queue/common';
import { acquire } from './acquire.js';
import {
  cancelledAtDeadline,
  isConflict,
  isStatementTimeout,
  outcomeUnknown,
  spoilsConnection,
  statementError,
} from './database-errors.js';
import { ForeignTransaction, outsideTransaction } from './foreign-transaction.js';
import { StatementNames } from './statement-names.js';

export const REPLY_TIMEOUT_MS = 12_000;
const CONFLICT_RETRIES = 3;
/** How long a cancelled statement gets to confirm that it rolled back. */
export const CONFIRMATION_MS = 1000;

class NoReply extends Error {}

/**
 * Runs single statements on the app's own pool, with the deadlines that pg lacks. It goes past the
 * ORM, whose logger would print payloads and whose methods may follow an ambient transaction.
 */
export class PoolExecutor implements Executor {
  readonly charset = new Charset();
  private readonly names = new StatementNames();
  private forceReadCommitted = false;

  constructor(private readonly getPool: () => Pool | undefined) {}

  /** Claims need READ COMMITTED. Where the server's default differs, each statement asks for it. */
  async adaptToServer(): Promise<void> {
    const isolation = await this.query('show default_transaction_isolation');
    this.forceReadCommitted = isolation !== 'read committed';
    await this.charset.learn(this);
    // A pooler makes up the process id that it announces when a client connects.
    let announced: number | undefined;
    const onSend = (client: { processID?: number }): void => void (announced = client.processID);
    const actual = await this.query('select pg_backend_pid()', [], { onSend });
    this.names.areUsed = actual === String(announced);
  }

  query(sql: string, values?: readonly SqlValue[], options?: QueryOptions): Promise<string | null> {
    return this.queryRows(sql, values, options).then(firstValue);
  }

  async queryRows(
    sql: string,
    values: readonly SqlValue[] = [],
    { timeoutMs = REPLY_TIMEOUT_MS, outlastsRoleTimeout = false, onSend }: QueryOptions = {},
  ): Promise<TextRow[]> {
    // Without parameters it may be a script, or a command that no transaction block allows.
    let inBlock = this.forceReadCommitted && values.length > 0;
    for (let retries = 0; ; retries++) {
      const pool = this.getPool();
      const client = await acquire(pool);
      let spoiled = false;
      let lostWith: Error | undefined;
      // The failing query rejects too; a client with no listener would crash the process.
      const noteLoss = (error: Error): void => void (lostWith = error);
      client.on('error', noteLoss);
      const send = inBlock ? queryInOwnTransaction : textQuery;
      const name = values.length > 0 ? this.names.of(sql) : undefined;
      const reply = outsideTransaction(client, () => {
        onSend?.(client);
        return send(client, sql, values, name);
      });
      try {
        return await withDeadline(
          reply,
          timeoutMs,
          () => new NoReply(`no reply in ${timeoutMs} ms`),
        );
      } catch (cause) {
        spoiled = inBlock || lostWith !== undefined || spoilsConnection(cause);
        if (cause instanceof ForeignTransaction) continue;
        // The native client reports a lost connection with the fields of an earlier error.
        if (lostWith) throw outcomeUnknown(messageOf(cause));
        if (name && this.names.giveUpAfter(cause)) continue;
        // Without a code, it is our deadline or the app's `query_timeout`: the statement still runs.
        if (!(cause as { code?: string }).code && (await cancel(client, pool as Pool, reply))) {
          throw cancelledAtDeadline(timeoutMs);
        }
        const error = statementError(cause);
        if (outlastsRoleTimeout && !inBlock && isStatementTimeout(error)) inBlock = true;
        else if (!isConflict(error) || retries >= CONFLICT_RETRIES) throw error;
      } finally {
        if (!spoiled) client.off('error', noteLoss);
        client.release(spoiled);
      }
    }
  }
}

/**
 * Cancels a statement, and says whether it is known to have rolled back. A success at this point
 * counts as unknown: a cancel also ends a commit's wait for its synchronous standby.
 */
async function cancel(client: PoolClient, pool: Pool, reply: Promise<unknown>): Promise<boolean> {
  let isConfirmed = false;
  const ended = reply.catch((error) => (isConfirmed = isStatementTimeout(statementError(error))));
  if (await cancelStatement(client, pool.options)) await settlesWithin(ended, CONFIRMATION_MS);
  return isConfirmed;
}

/** Runs a statement at READ COMMITTED and with our own timeouts, whatever the role's defaults are. */
async function queryInOwnTransaction(
  client: PoolClient,
  sql: string,
  values: readonly SqlValue[],
  name?: string,
): Promise<TextRow[]> {
  await client.query(
    `begin isolation level read committed;
     set local idle_in_transaction_session_timeout = '30s';
     set local statement_timeout = '10min'`,
  );
  const reply = await textQuery(client, sql, values, name);
  await client.query('commit');
  return reply;
}
