import type { Pool, PoolClient } from 'pg';
import {
  type Executor,
  messageOf,
  PgQueueError,
  type QueryOptions,
  scalarQuery,
  type SqlValue,
  withDeadline,
} from '../../../common/src/index.js';
import { isConflict, outcomeUnknown, spoilsConnection, statementError } from './database-errors.js';

const ACQUIRE_TIMEOUT_MS = 10_000;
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

  async query(
    sql: string,
    values: readonly SqlValue[] = [],
    { timeoutMs = REPLY_TIMEOUT_MS }: QueryOptions = {},
  ): Promise<string | null> {
    for (let retries = 0; ; retries++) {
      const client = await this.acquire();
      // Without parameters it may be a script, or a command that no transaction block allows.
      const inBlock = this.forceReadCommitted && values.length > 0;
      let spoiled = false;
      client.on('error', ignoreClientError);
      try {
        const reply = (inBlock ? readCommittedQuery : scalarQuery)(client, sql, values);
        return await withDeadline(reply, timeoutMs, () =>
          outcomeUnknown(`no reply in ${timeoutMs} ms`),
        );
      } catch (cause) {
        const error = statementError(cause);
        spoiled = inBlock || spoilsConnection(error);
        if (!isConflict(error) || retries === CONFLICT_RETRIES) throw error;
      } finally {
        if (!spoiled) client.off('error', ignoreClientError);
        client.release(spoiled);
      }
    }
  }

  private async acquire(): Promise<PoolClient> {
    const pool = this.getPool();
    if (!pool) throw new PgQueueError('CLOSED', 'The DataSource is not connected.');
    const connecting = pool.connect();
    try {
      return await withDeadline(connecting, ACQUIRE_TIMEOUT_MS, () => new Error('no answer'));
    } catch (error) {
      connecting.then((late) => late.release(), ignoreClientError);
      throw acquireError(pool, error);
    }
  }
}

async function readCommittedQuery(
  client: PoolClient,
  sql: string,
  values: readonly SqlValue[],
): Promise<string | null> {
  await client.query(
    `begin isolation level read committed;
     set local idle_in_transaction_session_timeout = '30s';
     set local statement_timeout = '10min'`,
  );
  const reply = await scalarQuery(client, sql, values);
  await client.query('commit');
  return reply;
}

function acquireError(pool: Pool, cause: unknown): PgQueueError {
  const timedOut = /no answer|timeout exceeded/.test(messageOf(cause));
  if (timedOut && pool.idleCount === 0 && pool.totalCount >= pool.options.max) {
    return new PgQueueError(
      'POOL_EXHAUSTED',
      `All ${pool.options.max} connections of the pool stayed busy, so nothing was sent. Inside a ` +
        'transaction, pass its { manager }, so that the call needs no second connection; otherwise raise poolSize.',
    );
  }
  return new PgQueueError(
    'DATABASE_UNAVAILABLE',
    `Postgres cannot be reached (${messageOf(cause)}), so nothing was sent.`,
  );
}
