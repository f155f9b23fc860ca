import { promisify } from 'node:util';
import type { Client, ClientConfig, Pool } from 'pg';
import { parse } from 'pg-connection-string';
import { PgQueueError } from '@pg-queue/common';
import type { ListenerConfig } from '@pg-queue/notifier';
import type { EngineHost } from '@pg-queue/queue';

/** What pg's pool has beyond its declared types. */
type PoolInternals = Pick<ListenerConfig, 'Client'> & {
  options: ListenerConfig & { verify?: (client: Client, done: (error?: Error) => void) => void };
};

/**
 * How to open the listener connection: as the app's pool would, at the option's address if it has
 * one. The pool is read for each connection, because credentials rotate and pools are replaced.
 */
export function listenerOf(
  option: string | ClientConfig | false | undefined,
  currentPool: () => Pool | undefined,
): EngineHost['listener'] {
  const own = typeof option === 'string' ? { connectionString: option } : option;
  const config = (): ListenerConfig => {
    const pool = currentPool();
    if (!pool) throw new PgQueueError('DATABASE_UNAVAILABLE', 'the pool is closed');
    return own ? atAddress(own, configOf(pool)) : configOf(pool);
  };
  return { config, listen: option !== false };
}

function configOf(pool: Pool): ListenerConfig {
  const { Client, options } = pool as unknown as PoolInternals;
  return {
    ...options,
    // pg hides the password from a spread. The nested `ssl` object, with its hidden key, is shared.
    password: options.password,
    Client,
    // These are the hooks that the pool runs for a new connection, in its order.
    async onConnect(client): Promise<void> {
      await options.onConnect?.(client);
      client.once('end', () => pool.emit('remove', client));
      pool.emit('connect', client);
      if (options.verify) await promisify(options.verify)(client);
    },
  };
}

/** Fills in what `own` leaves out from the pool's config, but for the pool's address. */
function atAddress(ownConfig: ClientConfig, poolConfig: ListenerConfig): ListenerConfig {
  const own = withUrlApplied(ownConfig);
  const pool = withUrlApplied(poolConfig);
  const { Client, database, user, password, options, onConnect } = pool;
  return {
    Client,
    database,
    connectionTimeoutMillis: pool.connectionTimeoutMillis,
    enableChannelBinding: pool.enableChannelBinding,
    // Postgres offers no TLS on a Unix socket.
    ssl: own.host?.startsWith('/') ? undefined : pool.ssl,
    // Another login has its own password, and may not be allowed the role that the pool's takes.
    ...((own.user ?? user) === user && { user, password, options, onConnect }),
    ...own,
  };
}

/** The settings that are set. As in pg, those of the URL beat those beside it. */
function withUrlApplied(config: ListenerConfig): ListenerConfig {
  const { connectionString, password, ...rest } = config;
  const fromUrl = connectionString ? parse(connectionString) : {};
  const settings = [{ ...rest, password }, fromUrl].flatMap((part) => Object.entries(part));
  return Object.fromEntries(settings.filter(([, value]) => (value ?? '') !== ''));
}
