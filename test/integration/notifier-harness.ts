import { afterEach } from '@jest/globals';
import pg from 'pg';
import { scalarQuery } from '@pg-queue/common';
import type { CallerTransaction, Executor } from '@pg-queue/common';
import { ListenerConnection, Notifier } from '@pg-queue/notifier';
import type { ChannelEvent, ListenerConnectionOptions } from '@pg-queue/notifier';
import { until } from '../support/index.js';

const closers: (() => Promise<unknown>)[] = [];

afterEach(async () => {
  for (const close of closers.splice(0).reverse()) await close();
});

export interface Where extends Partial<ListenerConnectionOptions> {
  url: string;
  directUrl: string;
}

/** A notifier with its pool on `url` and its connection on `directUrl`, closed after the test. */
export function createNotifier({ url, directUrl, ...options }: Where) {
  const pgPool = new pg.Pool({ connectionString: url }).on('error', () => {});
  pgPool.on('connect', (client) => client.on('error', () => {}));
  const statements: string[] = [];
  const pool: Executor = {
    query(sql, values) {
      statements.push(sql);
      return scalarQuery(pgPool as unknown as pg.ClientBase, sql, values);
    },
  };
  const logs: string[] = [];
  const log = (message: unknown) => void logs.push(String(message));
  const logger = { log, warn: log, error: log };
  const config = { connectionString: directUrl };
  const connection = new ListenerConnection({ config, listen: true, pool, logger, ...options });
  const transactionOf = (manager: unknown) => manager as CallerTransaction | undefined;
  const notifier = new Notifier({ connection, pool, logger, transactionOf });
  closers.push(() => notifier.close().then(() => Promise.all([connection.close(), pgPool.end()])));

  return {
    notifier,
    connection,
    logs,
    /** What went through the pool. */
    statements,
    /** The channels that Postgres says the connection listens to. */
    async listening(): Promise<string[]> {
      const sql = `SELECT coalesce(json_agg(name), '[]') FROM pg_listening_channels() AS name`;
      return (JSON.parse((await connection.query(sql))!) as string[]).sort();
    },
    async transaction(end: 'COMMIT' | 'ROLLBACK', work: (manager: Executor) => Promise<unknown>) {
      const client = await pgPool.connect();
      try {
        await client.query('BEGIN');
        await work({ query: (sql, values) => scalarQuery(client, sql, values) });
        await client.query(end);
      } finally {
        client.release();
      }
    },
  };
}

export async function startNotifier(where: Where) {
  const made = createNotifier(where);
  await made.connection.start();
  return made;
}

/** A handler that notes payloads, and gaps as `gap:reason`. */
export function recorder() {
  const seen: unknown[] = [];
  return {
    seen,
    handler: (event: ChannelEvent<unknown>) =>
      void seen.push(event.type === 'gap' ? `gap:${event.reason}` : event.payload),
    async first(count: number) {
      await until(() => seen.length >= count);
      return seen;
    },
  };
}

export async function record(notifier: Notifier, channel: Parameters<Notifier['ready']>[0]) {
  const recording = recorder();
  return { ...recording, ...(await notifier.subscribe(channel, recording.handler)) };
}

export const numbers = (count: number, from = 0) =>
  Array.from({ length: count }, (_, index) => String(from + index));
