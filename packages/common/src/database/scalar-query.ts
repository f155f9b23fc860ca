import type { ClientBase } from 'pg';
import type { SqlValue } from './executor.js';

// Apps replace pg's type parsers for the whole process; raw text is immune to that.
const RAW_TEXT = { getTypeParser: () => (value: string) => value };

/** Implements `Executor.query` on a pg client. The statement is unnamed, so any pooler takes it. */
export async function scalarQuery(
  client: ClientBase,
  sql: string,
  values: readonly SqlValue[] = [],
): Promise<string | null> {
  const result = await client.query<(string | null)[]>({
    text: sql,
    values: values as SqlValue[],
    rowMode: 'array',
    types: RAW_TEXT,
  });
  // A script of several statements gives a list of results, of which the last counts.
  return [result].flat().at(-1)?.rows[0]?.[0] ?? null;
}
