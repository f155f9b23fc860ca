import { AsyncLocalStorage } from 'node:async_hooks';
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

/** The connections that one wait keeps between its polls, by URL. It has none once the wait is over. */
const waits = new AsyncLocalStorage<{ idle?: Map<string, pg.Client> }>();

/** Lets the reads of `poll` share a connection, since a new one costs Postgres far more than a read. */
export async function sharingConnections<T>(poll: () => Promise<T>): Promise<T> {
  const idle = new Map<string, pg.Client>();
  const wait: { idle?: typeof idle } = { idle };
  try {
    return await waits.run(wait, poll);
  } finally {
    wait.idle = undefined;
    await Promise.all(Array.from(idle.values(), (client) => client.end()));
  }
}

/** Runs SQL on a connection made for it, so that no fault a test causes can break a later call. */
export async function query<Row = Record<string, unknown>>(
  url: string,
  sql: string,
  values?: unknown[],
): Promise<Row[]> {
  const wait = /^\s*(select|table)\b[^;]*$/i.test(sql) ? waits.getStore() : undefined;
  let client = wait?.idle?.get(url);
  if (client) wait!.idle!.delete(url);
  else await (client = new pg.Client(url).on('error', () => undefined)).connect();
  try {
    const { rows } = [await client.query(sql, values)].flat().at(-1)!;
    if (wait?.idle && !wait.idle.has(url)) wait.idle.set(url, client);
    return rows as Row[];
  } finally {
    if (wait?.idle?.get(url) !== client) await client.end();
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
export function createDatabase(server?: { url: string }): Promise<TestDatabase> {
  return copyOf('template1', server);
}

/** A database on the shared server that has the queue's schema. A copy is cheaper than an install. */
export function databaseWithSchema(): Promise<TestDatabase> {
  return copyOf(process.env.TEST_TEMPLATE!);
}

async function copyOf(template: string, server?: { url: string }): Promise<TestDatabase> {
  const serverUrl = server?.url ?? process.env.TEST_SERVER_URL;
  if (!serverUrl) throw new Error('Outside Jest, pass createDatabase() a cluster or { url }.');

  const name = `pg_queue_test_${randomBytes(6).toString('hex')}`;
  await query(serverUrl, `CREATE DATABASE ${name} TEMPLATE ${template}`);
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
