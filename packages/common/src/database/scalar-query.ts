import type { ClientBase } from 'pg';
import type { SqlValue } from './executor.js';
import { untraced } from './untraced.js';

export type TextRow = (string | null)[];

// Apps replace pg's type parsers for the whole process; raw text is immune to that.
export const RAW_TEXT = { getTypeParser: () => (value: string) => value };

/** A statement's rows, as text. With a `name`, the connection keeps the statement prepared. */
export async function textQuery(
  client: ClientBase,
  sql: string,
  values: readonly SqlValue[] = [],
  name?: string,
): Promise<TextRow[]> {
  const config = {
    name,
    text: sql,
    values: values as SqlValue[],
    rowMode: 'array',
    types: RAW_TEXT,
  };
  const result = await untraced(() => client.query<TextRow>(config));
  // A script of several statements gives a list of results, of which the last counts.
  return (Array.isArray(result) ? (result.at(-1) as typeof result) : result).rows;
}

export function firstValue(rows: readonly TextRow[]): string | null {
  return rows[0]?.[0] ?? null;
}

/** Implements `Executor.query` on a pg client. */
export function scalarQuery(
  client: ClientBase,
  sql: string,
  values?: readonly SqlValue[],
): Promise<string | null> {
  return textQuery(client, sql, values).then(firstValue);
}

/** Runs a statement at READ COMMITTED and with our own timeouts, whatever the role's defaults are. */
export async function queryInOwnTransaction(
  client: ClientBase,
  sql: string,
  values: readonly SqlValue[],
  name?: string,
): Promise<TextRow[]> {
  await textQuery(
    client,
    `begin isolation level read committed;
     set local idle_in_transaction_session_timeout = '30s';
     set local statement_timeout = '10min'`,
  );
  const reply = await textQuery(client, sql, values, name);
  await textQuery(client, 'commit');
  return reply;
}
