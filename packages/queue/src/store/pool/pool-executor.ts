import type { Pool, PoolClient } from 'pg';
import {
  announcedPid,
  cancelStatement,
  Charset,
  type Executor,
  firstValue,
  hasCode,
  hasSqlState,
  IN_FAILED_TRANSACTION,
  type Logger,
  messageOf,
  PgQueueError,
  queryInOwnTransaction,
  type QueryOptions,
  settlesWithin,
  type SqlValue,
  textQuery,
  type TextRow,
  warnUnlessCancellable,
  withDeadline,
} from '@pg-queue/common';
import { acquire, isStalled, mustWait } from './acquire.js';
import {
  cancelledAtDeadline,
  isConflict,
  isStatementTimeout,
  outcomeUnknown,
  spoilsConnection,
  statementError,
} from './database-errors.js';
import { StatementNames } from './statement-names.js';

export const REPLY_TIMEOUT_MS = 12_000;
const CONFLICT_RETRIES = 3;
/** How long a statement that has a spare connection waits for one of the pool. */
const SPARE_AFTER_MS = 100;
/** How long a cancelled statement gets to confirm that it rolled back. */
export const CONFIRMATION_MS = 1000;

/**
 * The pool can hand out a connection that someone released in the middle of a transaction, as
 * TypeORM does with every open one when it shuts down. A statement there succeeds and is rolled back
 * later. Closing the connection makes that rollback certain, so the statement can be sent again.
 */
class ForeignTransaction extends Error {}

/**
 * Runs single statements on the app's own pool, with the deadlines that pg lacks. It goes past the
 * ORM, whose logger would print payloads and whose methods may follow an ambient transaction.
 */
export class PoolExecutor implements Executor {
  readonly charset = new Charset();
  readonly names = new StatementNames();
  private forceReadCommitted = false;

  constructor(
    private readonly getPool: () => Pool | undefined,
    private readonly logger?: Logger,
  ) {}

  /** Claims need READ COMMITTED. Where the server's default differs, each statement asks for it. */
  async adaptToServer(): Promise<void> {
    const client = await acquire(this.getPool(), this.logger);
    client.release();
    assertSupported(client);
    if (this.logger) warnUnlessCancellable(client, this.logger);
    const isolation = await this.query('show default_transaction_isolation');
    this.forceReadCommitted = isolation !== 'read committed';
    await this.charset.learn(this);
    let announced: number | null = null;
    const onSend = (sender: object): void => void (announced = announcedPid(sender));
    const actual = await this.query('select pg_backend_pid()', [], { onSend });
    this.names.areUsed = actual === String(announced);
  }

  query(sql: string, values?: readonly SqlValue[], options?: QueryOptions): Promise<string | null> {
    return this.queryRows(sql, values, options).then(firstValue);
  }

  async queryRows(
    sql: string,
    values: readonly SqlValue[] = [],
    { timeoutMs = REPLY_TIMEOUT_MS, outlastsRoleTimeout = false, onSend, spare }: QueryOptions = {},
  ): Promise<TextRow[]> {
    // Without parameters it may be a script, or a command that no transaction block allows.
    let inBlock = this.forceReadCommitted && values.length > 0;
    for (let retries = 0; ; retries++) {
      const pool = this.getPool();
      const client =
        spare?.connected && pool && mustWait(pool)
          ? !isStalled(pool) &&
            (await acquire(pool, this.logger, SPARE_AFTER_MS).catch(() => undefined))
          : await acquire(pool, this.logger);
      if (!client) {
        const options = { timeoutMs, inOwnTransaction: inBlock };
        return [[await spare!.query(sql, values, options).catch(spareFailed)]];
      }
      let spoiled = false;
      // The failing query rejects too; a client with no listener would crash the process.
      const noteLoss = (): void => void (spoiled = true);
      client.on('error', noteLoss);
      const send = inBlock ? queryInOwnTransaction : textQuery;
      const name = values.length > 0 ? this.names.of(sql) : undefined;
      const reply = outsideTransaction(client, () => {
        onSend?.(client);
        return send(client, sql, values, name);
      });
      try {
        return await withDeadline(reply, timeoutMs, () => new Error(`no reply in ${timeoutMs} ms`));
      } catch (cause) {
        const isLost = spoiled;
        spoiled ||= inBlock || spoilsConnection(cause);
        if (cause instanceof ForeignTransaction) continue;
        if (name && this.names.giveUpAfter(cause)) continue;
        // Without a code, it is our deadline or the app's `query_timeout`: the statement still runs.
        const mayStillRun = !isLost && !(cause as { code?: string }).code;
        if (mayStillRun && (await cancel(client, pool as Pool, reply))) {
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

/** A connection that ends cannot say whether its statement has committed. */
function spareFailed(error: unknown): never {
  throw hasCode(error, 'DATABASE_UNAVAILABLE') ? outcomeUnknown(messageOf(error)) : error;
}

function assertSupported(client: PoolClient): void {
  if ('native' in client) {
    throw new PgQueueError(
      'INVALID_OPTION',
      'The pool uses pg-native, which nestjs-pg-queue does not support. TypeORM picks it whenever ' +
        'it is installed, so uninstall pg-native.',
    );
  }
  if (typeof client.getTransactionStatus !== 'function') {
    throw new PgQueueError('INVALID_OPTION', 'The pool is of a pg older than 8.21. Upgrade pg.');
  }
}

/** Gives what `send` does, unless the connection turns out to be in a transaction of someone else's. */
async function outsideTransaction<T>(client: PoolClient, send: () => Promise<T>): Promise<T> {
  if (client.getTransactionStatus() !== 'I') throw new ForeignTransaction();
  try {
    const reply = await send();
    // The last owner's BEGIN may have been under way, so only our own reply settles it.
    if (client.getTransactionStatus() === 'I') return reply;
  } catch (error) {
    if (!hasSqlState(error, IN_FAILED_TRANSACTION)) throw error;
  }
  throw new ForeignTransaction();
}

/**
 * Cancels a statement, and says whether it is known to have rolled back. A success at this point
 * counts as unknown: a cancel also ends a commit's wait for its synchronous standby.
 */
async function cancel(client: PoolClient, pool: Pool, reply: Promise<unknown>): Promise<boolean> {
  let isConfirmed = false;
  const ended = reply.catch((error) => (isConfirmed = isStatementTimeout(statementError(error))));
  await cancelStatement(client, pool.options);
  await settlesWithin(ended, CONFIRMATION_MS);
  return isConfirmed;
}
