import type { Command } from 'commander';
import pg from 'pg';
import { checkSchema, PoolExecutor, QueueAdmin, QueueDatabase, schemaName } from '@pg-queue/queue';
import { badUsage } from './exit-codes.js';

/** What a command works with. */
export interface Connection {
  config: pg.ClientConfig;
  pool: pg.Pool;
  database: QueueDatabase;
  admin: QueueAdmin;
}

export function schemaOf(command: Command): string {
  return schemaName(command.optsWithGlobals().schema, '--schema');
}

const CLIENT_DEFAULTS = { application_name: 'pg-queue', connectionTimeoutMillis: 10_000 };
/** Any of these names a database. pg reads them, and the likes of PGPASSWORD, by itself. */
const PG_VARIABLES = ['PGHOST', 'PGPORT', 'PGDATABASE', 'PGUSER'];
/** psql reads these and pg does not, so the two would reach different servers. */
const UNREAD_VARIABLES = ['PGSERVICE', 'PGHOSTADDR'];

function mainConfig(url: string | undefined): pg.ClientConfig {
  const isSet = (name: string): boolean => Boolean(process.env[name]);
  if (url !== undefined) return configFor(url, 'DATABASE_URL or --url');
  if (!PG_VARIABLES.some(isSet)) {
    throw badUsage(
      'Set DATABASE_URL or --url to a URL such as postgres://host:5432/database, or set PGHOST.',
    );
  }
  const unread = UNREAD_VARIABLES.find(isSet);
  if (unread) throw badUsage(`${unread} is not supported. Unset it, or set DATABASE_URL.`);
  return CLIENT_DEFAULTS;
}

/** Errors never repeat the URL. */
export function configFor(url: string, source: string): pg.ClientConfig {
  // pg reads any other text as a path on a host of its own invention.
  if (!/^postgres(ql)?:\/\//.test(url)) {
    throw badUsage(`Set ${source} to a URL such as postgres://host:5432/database.`);
  }
  // A password with one of these marks would be sent out, and reported, as a host or a database.
  if (/#|^\w+:\/\/[^/?]*[/?][^=]*@/.test(url)) {
    throw badUsage(`Percent-encode the marks / ? # and @ in the password of ${source}.`);
  }
  return { connectionString: url, ...CLIENT_DEFAULTS };
}

/** Runs `work` on the database that the global options name, whatever the state of its schema. */
export async function withAnySchema<T>(
  command: Command,
  work: (connection: Connection) => Promise<T>,
): Promise<T> {
  const schema = schemaOf(command);
  const config = mainConfig(command.optsWithGlobals<{ url?: string }>().url);
  // An idle connection that breaks is replaced by the next statement.
  const pool = new pg.Pool({ ...config, max: 4, allowExitOnIdle: true }).on(
    'error',
    () => undefined,
  );
  try {
    const executor = new PoolExecutor(() => pool);
    await executor.adaptToServer();
    const database = new QueueDatabase(executor, schema);
    return await work({ config, pool, database, admin: new QueueAdmin(database) });
  } finally {
    // Not awaited: it would wait for ever on a connection that has fallen silent.
    void pool.end();
  }
}

/** The same, once the schema is known to fit this version. */
export function withDatabase<T>(
  command: Command,
  work: (connection: Connection) => Promise<T>,
): Promise<T> {
  return withAnySchema(command, async (connection) => {
    await checkSchema(connection.database);
    return work(connection);
  });
}
