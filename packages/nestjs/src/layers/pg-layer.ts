import type { ClientBase, Pool, PoolClient } from 'pg';
import { RAW_TEXT } from '@pg-queue/common';
import type { ClientLayer, DataLayer } from './data-layer.js';

/** Plain `pg`, where a transaction is a client that has sent BEGIN. */
export function pgLayer(pool: Pool): ClientLayer<ClientBase> {
  return {
    name: 'pg',
    client: pool,
    accepts: isClient,
    query: queryRows,
    transaction(work) {
      return this.tapped!(work, (client) => client);
    },
    async tapped(work, tap) {
      const client = tap(await pool.connect());
      const release = client.release.bind(client);
      // If the callback released it, the client's next taker would commit the callback's writes.
      client.release = ignore;
      try {
        await client.query('BEGIN');
        const value = await work(client);
        await client.query('COMMIT');
        return value;
      } catch (error) {
        // If this fails, the connection is gone, and the transaction with it.
        await client.query('ROLLBACK').catch(() => undefined);
        throw error;
      } finally {
        release(client.getTransactionStatus() !== 'I');
      }
    },
  };
}

export const queryRows: DataLayer<ClientBase>['query'] = async (client, text, values) =>
  (await client.query<object>({ text, values, types: RAW_TEXT })).rows;

export const isPool = (value: unknown): value is Pool =>
  typeof (value as Partial<Pool> | null | undefined)?.totalCount === 'number';

export const isClient = (value: unknown): value is ClientBase =>
  typeof (value as Partial<ClientBase> | null | undefined)?.getTransactionStatus === 'function';

const ignore = (): void => undefined;

function listenForLoss(client: PoolClient): void {
  if (!client.listeners('error').includes(ignore)) client.on('error', ignore);
}

/**
 * pg ends the process if a client loses its connection while it is out of the pool and nobody
 * listens, and Kysely and Drizzle do not. The client's next query still fails.
 */
export function surviveLostConnections(pool: Pool): void {
  if (!pool.listeners('acquire').includes(listenForLoss)) pool.on('acquire', listenForLoss);
}

/**
 * A value that a library's query log cannot print. pg asks it for `toPostgres`. postgres.js adds it to a
 * string, which asks for `valueOf`, as a template or `String` does not. A plain object it would send as JSON.
 */
class Unlogged {
  readonly #text: string;

  constructor(text: string) {
    this.#text = text;
  }

  toPostgres(): string {
    return this.#text;
  }

  valueOf(): string {
    return this.#text;
  }
}

export const unlogged = (values: (string | null)[]): unknown[] =>
  values.map((text) => text && new Unlogged(text));
