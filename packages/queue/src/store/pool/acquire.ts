import type { Client, Pool, PoolClient } from 'pg';
import { messageOf, PgQueueError, withDeadline } from '@pg-queue/common';

const ACQUIRE_TIMEOUT_MS = 10_000;
/** How much longer a connection gets to open, once a call has given up on the pool. */
const LAST_CHANCE_MS = 5000;

type OpeningClient = Client & { _connecting?: boolean; _connected?: boolean };

const guarded = new WeakSet<Pool>();

/** Takes a connection from the app's pool, or says within a deadline why there is none. */
export async function acquire(pool: Pool | undefined): Promise<PoolClient> {
  if (!pool) throw new PgQueueError('CLOSED', 'The DataSource is not connected.');
  guardNewConnections(pool);
  const connecting = pool.connect();
  try {
    return await withDeadline(connecting, ACQUIRE_TIMEOUT_MS, () => new Error('no answer'));
  } catch (error) {
    connecting.then(
      (late) => late.release(),
      () => undefined,
    );
    if (!/no answer|timeout exceeded/.test(messageOf(error))) throw unreachable(error);
    const opening = stillOpening(pool);
    if (opening.length > 0 && !pool.options.connectionTimeoutMillis) dropIfHung(pool, opening);
    const isBusy = pool.idleCount === 0 && pool.totalCount >= pool.options.max;
    throw isBusy && opening.length === 0 ? exhausted(pool) : unreachable(error);
  }
}

/**
 * If Postgres ends a connection as it opens, pg reports that after the pool has handed it out and
 * before its taker can listen, which would end the process. The taker's query still fails.
 */
function guardNewConnections(pool: Pool): void {
  if (guarded.has(pool)) return;
  guarded.add(pool);
  pool.on('connect', (client) => client.on('error', () => undefined));
}

/**
 * The pool's connections that are still opening. It reads private fields of pg, and finds none if
 * those change.
 */
function stillOpening(pool: Pool): Client[] {
  const { _clients = [] } = pool as { _clients?: OpeningClient[] };
  // The native client stays `_connecting` once it has connected.
  return _clients.filter((client) => client._connecting && !client._connected);
}

/**
 * By default pg waits for ever for a connection to open. Our retries during a silent outage would
 * fill the app's pool with such connections, and it would stay full when the network is back.
 */
function dropIfHung(pool: Pool, wereOpening: readonly Client[]): void {
  setTimeout(() => {
    for (const client of stillOpening(pool)) {
      // The native client has no socket that we can reach.
      if (wereOpening.includes(client)) (client as Partial<Client>).connection?.stream.destroy();
    }
  }, LAST_CHANCE_MS).unref();
}

function exhausted(pool: Pool): PgQueueError {
  return new PgQueueError(
    'POOL_EXHAUSTED',
    `All ${pool.options.max} connections of the pool stayed busy, so nothing was sent. Inside a ` +
      'transaction, pass its { manager }, so that the call needs no second connection; otherwise raise poolSize.',
  );
}

function unreachable(cause: unknown): PgQueueError {
  return new PgQueueError(
    'DATABASE_UNAVAILABLE',
    `Postgres cannot be reached (${messageOf(cause)}), so nothing was sent.`,
  );
}
