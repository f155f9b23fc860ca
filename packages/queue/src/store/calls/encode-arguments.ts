import type { Charset, SqlValue } from '@pg-queue/common';
import { untranslatable } from '../pool/database-errors.js';
import type { SqlFunction } from './sql-function.js';

/** The values of a call in the order of its parameters, as Postgres reads them. */
export function encodeArguments(called: SqlFunction, args: object, charset: Charset): SqlValue[] {
  const values: SqlValue[] = [];
  for (const [name, type] of called.parameters) {
    const given = (args as Record<string, unknown>)[name];
    if (given === undefined && type.endsWith('?')) break;
    const value = given == null ? null : encode(given, type, called, charset);
    const problem = charset.problemWith(value);
    if (problem) throw untranslatable(called.name, problem);
    values.push(value);
  }
  return values;
}

function encode(value: unknown, type: string, called: SqlFunction, charset: Charset): SqlValue {
  if (type.startsWith('jsonb')) {
    const json = JSON.stringify(value);
    return called.escapesText ? charset.escapeInStrings(json) : json;
  }
  if (type.startsWith('json')) return charset.escape(value as string);
  if (!Array.isArray(value)) return value as SqlValue;
  return `{${(type.startsWith('text') ? (value as string[]).map(quoted) : value).join()}}`;
}

function quoted(item: string): string {
  return `"${item.replace(/["\\]/g, '\\$&')}"`;
}
