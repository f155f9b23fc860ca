import type { Client, PoolClient } from 'pg';
import { IN_FAILED_TRANSACTION } from '@pg-queue/common';

/**
 * The pool can hand out a connection that someone released in the middle of a transaction, as
 * TypeORM does with every open one when it shuts down. A statement there succeeds and is rolled back
 * later. Closing the connection makes that rollback certain, so the statement can be sent again.
 */
export class ForeignTransaction extends Error {}

/** Gives what `send` does, unless the connection turns out to be in a transaction of someone else's. */
export async function outsideTransaction<T>(
  client: PoolClient,
  send: () => Promise<T>,
): Promise<T> {
  // Older versions of pg have no getTransactionStatus, and its native client has no connection.
  const known = client as Partial<Pick<Client, 'connection' | 'getTransactionStatus'>>;
  let status = known.getTransactionStatus?.() ?? 'I';
  if (status !== 'I') throw new ForeignTransaction();

  // The last owner's BEGIN may still be under way, so only our own reply settles it.
  const note = (ready: { status: typeof status }): void => void (status = ready.status);
  known.connection?.on('readyForQuery', note);
  try {
    const reply = await send();
    if (!known.connection) status = known.getTransactionStatus?.() ?? status;
    if (status === 'I') return reply;
  } catch (error) {
    if ((error as { code?: string }).code !== IN_FAILED_TRANSACTION) throw error;
  } finally {
    known.connection?.off('readyForQuery', note);
  }
  throw new ForeignTransaction();
}
