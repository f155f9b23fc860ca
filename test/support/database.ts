import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { disposable } from './cleanup.js';
import { checkDatabase } from './invariants.js';

export interface TestDatabase {
  name: string;
  /** What an app connects to: PgBouncer when `TEST_POOLER` is set, else the same as `directUrl`. */
  url: string;
  /** Postgres itself, for the listener and for anything else that needs a session. */
  directUrl: string;
  /** Runs SQL on a direct connection of its own, and returns the rows. */
  query<Row = Record<string, unknown>>(sql: string, values?: unknown[]): Promise<Row[]>;
}

/** Runs SQL on a connection made for it, so that no fault a test causes can break a later call. */
export async function query<Row = Record<string, unknown>>(
  url: string,
  sql: string,
  values?: unknown[],
): Promise<Row[]> {
  const client = new pg.Client(url).on('error', () => undefined);
  await client.connect();
  try {
    return [await client.query(sql, values)].flat().at(-1)!.rows as Row[];
  } finally {
    await client.end();
  }
}

export interface Session {
  client: pg.Client;
  pid: number;
  end(): Promise<void>;
}

/** A connection that has run `sql` and stays open, to hold a lock, a snapshot or a `LISTEN`. */
export async function session(url: string, sql: string): Promise<Session> {
  const client = new pg.Client(url).on('error', () => undefined);
  await client.connect();
  const end = disposable(() => client.end());
  const [{ pid }] = (await client.query('select pg_backend_pid() as pid')).rows;
  await client.query(sql);
  return { client, pid, end };
}

/** A pool that ends with the file. Its sockets may still be open when their database is dropped. */
export function openPool(url: string, max: number): pg.Pool {
  const pool = new pg.Pool({ connectionString: url, max }).on('error', () => undefined);
  disposable(() => pool.end());
  return pool;
}

/** An empty database on the run's shared server, or on `server`. */
export async function createDatabase(server?: { url: string }): Promise<TestDatabase> {
  const serverUrl = server?.url ?? process.env.TEST_SERVER_URL;
  if (!serverUrl) throw new Error('Outside Jest, pass createDatabase() a cluster or { url }.');

  const name = `pg_queue_test_${randomBytes(6).toString('hex')}`;
  await query(serverUrl, `CREATE DATABASE ${name}`);
  disposable(() =>
    query(serverUrl, `DROP DATABASE IF EXISTS ${name} WITH (FORCE)`).catch((error) => {
      // A test may leave a cluster of its own stopped; the database then goes with its files.
      if (!server) throw error;
    }),
  );
  const on = (url: string): string => Object.assign(new URL(url), { pathname: name }).href;
  const directUrl = on(serverUrl);
  disposable(() => checkDatabase(directUrl));
  return {
    name,
    url: on(server?.url ?? process.env.TEST_POOLER_URL ?? serverUrl),
    directUrl,
    query: (sql, values) => query(directUrl, sql, values),
  };
}
