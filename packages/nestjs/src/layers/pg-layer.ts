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
        client.release(client.getTransactionStatus() !== 'I');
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
 * Values that a library's query log cannot print. pg asks each for `toPostgres`. postgres.js adds it
 * to a string, which asks for `valueOf`, as a template or `String` does not.
 */
export const unlogged = (values: (string | null)[]): unknown[] =>
  values.map((text) => text && { toPostgres: () => text, valueOf: () => text });
