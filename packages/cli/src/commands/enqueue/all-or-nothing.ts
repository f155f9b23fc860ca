import {
  type Executor,
  messageOf,
  PgQueueError,
  scalarQuery,
  withDeadline,
} from '@pg-queue/common';
import type { QueueDatabase } from '@pg-queue/queue';
import type { Connection } from '../../cli.js';

// An open transaction holds back vacuum, so input that has stalled must not keep it for ever.
const BEGIN = `begin isolation level read committed;
  set local idle_in_transaction_session_timeout = '5min';
  set local statement_timeout = '2min';
  set local lock_timeout = '30s'`;
const REPLY_MS = 130_000;

/** Runs an enqueue in one transaction, which begins with its first statement. */
export async function allOrNothing(
  { pool, database }: Connection,
  work: (database: Pick<QueueDatabase, 'call' | 'charset'>) => Promise<void>,
): Promise<void> {
  const client = await pool.connect();
  let lost: unknown;
  client.on('error', (error) => (lost ??= error));
  const send: Executor['query'] = (sql, values) =>
    withDeadline(scalarQuery(client, sql, values), REPLY_MS, () => new Error('no reply'));
  let begun: Promise<unknown> | undefined;
  const query: Executor['query'] = (sql, values) =>
    (begun ??= send(BEGIN)).then(() => send(sql, values));

  try {
    await work({
      charset: database.charset,
      call: (called, args) => database.call(called, args, { via: { query } }),
    }).catch((error: unknown) => {
      throw beforeCommit(error, lost);
    });
    if (!begun) return;
    await send('commit').catch((error: unknown) => {
      throw new PgQueueError(
        'OUTCOME_UNKNOWN',
        `The commit was not confirmed (${messageOf(error)}), so either all jobs were enqueued or ` +
          'none. Look with "pg-queue status" before trying again.',
      );
    });
  } finally {
    // Closing the connection rolls back, even while a statement is under way.
    client.release(true);
  }
}

/** Until the commit is sent, even a lost connection has a known outcome. */
function beforeCommit(error: unknown, lost: unknown): unknown {
  if (!(error instanceof PgQueueError)) return error;
  if (error.code !== 'OUTCOME_UNKNOWN') {
    return new PgQueueError(error.code, `${error.message} Nothing was enqueued.`);
  }
  const reason = lost ? ` (${messageOf(lost)})` : '';
  return new PgQueueError(
    'DATABASE_UNAVAILABLE',
    `The connection to Postgres failed${reason}. Nothing was enqueued.`,
  );
}
