import type { QueryResult } from 'pg';

/** JSON text, no result, or why the result could not be stored. */
export type StoredResult = string | null | { error: string };

const PG_RESULT = ['command', 'rowCount', 'oid', 'rows', 'fields'];

/** What a write gives with pg or Drizzle. It also holds pg's parsers, which cannot be stored. */
export const isPgResult = (value: unknown): value is QueryResult =>
  typeof value === 'object' && value !== null && PG_RESULT.every((name) => name in value);
