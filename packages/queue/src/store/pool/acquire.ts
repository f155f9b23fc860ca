import pg, { type Client, type ClientConfig, type Pool, type PoolClient } from 'pg';
import {
  type Logger,
  messageOf,
  PgQueueError,
  untraced,
  warnOnce,
  withDeadline,
} from '@pg-queue/common';

const ACQUIRE_TIMEOUT_MS = 10_000;
const OPEN_TIMEOUT_MS = 15_000;

/** Each pool's connections, of those that it has made since we first used it. */
const clientsOf = new WeakMap<Pool, Set<Client>>();

/** For each pool, how many requests that we gave up still stand in its line. */
const overdue = new WeakMap<Pool, number>();

/** Takes a connection from the app's pool, or says within a deadline why there is none. */
export async function acquire(
  pool: Pool | undefined,
  logger?: Logger,
  timeoutMs = ACQUIRE_TIMEOUT_MS,
): Promise<PoolClient> {
  if (!pool) throw new PgQueueError('CLOSED', 'The DataSource or pool is not connected.');
  const clients = clientsOf.get(pool) ?? guardNewConnections(pool, logger);
  const connecting = untraced(() => pool.connect());
  try {
    return await withDeadline(connecting, timeoutMs, () => new Error('no answer'));
  } catch (error) {
    const count = (change: number): void =>
      void overdue.set(pool, (overdue.get(pool) ?? 0) + change);
    count(1);
    connecting
      .finally(() => count(-1))
      .then(
        (late) => late.release(),
        () => undefined,
      );
    const isFull = pool.idleCount === 0 && pool.totalCount >= pool.options.max;
    const isOpening = [...clients].some((client) => client.getTransactionStatus() === null);
    throw isFull && !isOpening ? exhausted(pool) : unreachable(error);
  }
}

/** Whether one more taker would have to wait until a connection is given back. */
export function mustWait(pool: Pool): boolean {
  return pool.totalCount - pool.idleCount + pool.waitingCount >= pool.options?.max;
}

/** Whether one more taker would stand behind one that has already waited too long. */
export const isStalled = (pool: Pool): boolean => Boolean(overdue.get(pool));

/**
 * By default pg waits for ever for a connection to open. Our retries during a silent outage would
 * fill the app's pool with such connections, and it would stay full when the network is back. So each
 * gets a timeout. The pool's own option will not do: it also limits the app's waits for a free one.
 */
function guardNewConnections(pool: Pool, logger?: Logger): Set<Client> {
  const clients = new Set<Client>();
  clientsOf.set(pool, clients);
  const maker = pool as Pool & { Client?: typeof Client };
  class TimedClient extends (maker.Client ?? pg.Client) {
    constructor(config: ClientConfig) {
      const connectionTimeoutMillis = config.connectionTimeoutMillis || OPEN_TIMEOUT_MS;
      // A pool hides the password from spreading.
      super({ ...config, password: config.password, connectionTimeoutMillis });
      // The listener is of this class too, and not in the pool.
      if (config === pool.options) clients.add(this.once('end', () => clients.delete(this)));
    }
  }
  maker.Client = TimedClient;
  // Any that are opening just now were made without us.
  let unseen = pool.totalCount - pool.idleCount;
  pool.on('connect', (client) => {
    // If Postgres ends a connection as it opens, pg reports that after the pool has handed it out and
    // before its taker can listen, which would end the process. The taker's query still fails.
    client.on('error', () => undefined);
    if (client instanceof TimedClient || unseen-- > 0 || !logger) return;
    warnOnce(
      logger,
      'This version of pg does not let us limit how long a connection takes to open, so a silent ' +
        "outage can fill the pool for good. Set the pool's own limit: connectTimeoutMS in TypeORM.",
    );
  });
  return clients;
}

function exhausted(pool: Pool): PgQueueError {
  return new PgQueueError(
    'POOL_EXHAUSTED',
    `All ${pool.options.max} connections of the pool stayed busy, so nothing was sent. Inside a ` +
      'transaction, pass its { manager }, so that the call needs no second connection; otherwise raise poolSize, or the max of connection.',
  );
}

function unreachable(cause: unknown): PgQueueError {
  return new PgQueueError(
    'DATABASE_UNAVAILABLE',
    `Postgres cannot be reached (${messageOf(cause)}), so nothing was sent.`,
  );
}
