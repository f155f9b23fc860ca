import { PgQueueError } from '@pg-queue/common';
import type { Declaration } from '../../model/declaration.js';
import type { ErrorRecord } from '../../model/error-record.js';
import type { StoredResult } from '../../model/stored-result.js';
import type { SqlFunction } from './sql-function.js';
import type { StoredValues } from '../codec/stored-values.js';

/** Gives an argument as it is stored. It changes nothing, since a call may be sent again. */
type Encoder<Given = never> = (given: Given, values: StoredValues) => unknown;

const json: Encoder<string> = (text, values) => values.encodeJson(text);

const jsonList: Encoder<string> = (text, values) =>
  `[${(JSON.parse(text) as unknown[]).map((one) => values.encodeJson(JSON.stringify(one))).join()}]`;

const jsonLines: Encoder<string> = (text, values) =>
  // eslint-disable-next-line no-control-regex -- it stands between a channel's segments
  text.replace(/[^\n\x1e]+/g, (line) => values.encodeJson(line));

/** Each member is encoded by itself, since SQL picks out messages and drops old stacks. */
const members: Encoder<object> = (record, values) =>
  mapValues(record, (text) => text && values.encode(JSON.stringify(text)));

// An outcome shares its statement and must be stored, so a codec that throws costs only its text.
const NOT_ENCODED = 'It could not be stored, because the codec threw.';

const result: Encoder<NonNullable<StoredResult>> = (stored, values) => {
  try {
    return typeof stored === 'string' ? json(stored, values) : members(stored, values);
  } catch {
    return { error: NOT_ENCODED };
  }
};

const error: Encoder<ErrorRecord> = (record, values) => {
  try {
    return members(record, values);
  } catch {
    return { name: 'UnstorableError', message: NOT_ENCODED };
  }
};

function member(key: string | number, encode: Encoder): Encoder<Record<string, unknown>> {
  return (given, values) =>
    given[key] == null ? given : { ...given, [key]: encode(given[key] as never, values) };
}

function each(encode: Encoder): Encoder<object> {
  return (all, values) => {
    const one = (item: unknown): unknown => item && encode(item as never, values);
    return Array.isArray(all) ? all.map(one) : mapValues(all, one);
  };
}

function mapValues(given: object, change: (value: unknown) => unknown): object {
  return Object.fromEntries(Object.entries(given).map(([key, value]) => [key, change(value)]));
}

const change: Encoder<Record<string, unknown>> = (given, values) =>
  member('error', json)(member('result', json)(given, values) as typeof given, values);

const message: Encoder<Record<string, unknown>> = (given, values) =>
  member('orPayload', json)(member('payload', json)(given, values) as typeof given, values);

const schedule = member('payloadJson', json);

/** An empty payload hides nothing, and left as it is, it keeps its declaration equal in all processes. */
const declaration: Encoder<Declaration & { definition: { payloadJson?: string } }> = (
  given,
  values,
) =>
  given.definition.payloadJson === '{}'
    ? given
    : { ...given, definition: schedule(given.definition, values) };

const progressUpdate: Encoder<[number, string]> = ([ticket, text], values) => [
  ticket,
  json(text, values),
];

/** Only the database's text could be searched, and a miss would look like an answer. */
const filter: Encoder<Record<string, unknown>> = (given) => {
  const name = ['text', 'anyText', 'error', 'exactError', 'similarError'].find((key) => given[key]);
  if (!name) return given;
  throw new PgQueueError(
    'INVALID_OPTION',
    `The filter "${name}" cannot search values that the codec has encoded. Select by queue, state, group or tag.`,
  );
};

/**
 * Every way in which users' data enters the store, by the name and type of the SQL parameter. A
 * function that names its parameters like these is covered, and user-data.spec.ts finds any other.
 */
export const USER_DATA: Partial<Record<string, Encoder>> = {
  'payload json': json,
  'payload text': json,
  'payloads json': jsonList,
  'payloads text': jsonLines,
  'result json': json,
  'result jsonb': result,
  'results jsonb': each(result),
  'progress json': json,
  'progress jsonb': each(json),
  'updates jsonb': each(progressUpdate),
  'error json': json,
  'returns jsonb': each(member('error', error)),
  'steps jsonb': each(change),
  'messages jsonb': each(message),
  'lines jsonb': each(member('message', json)),
  'schedule jsonb': schedule,
  'declarations jsonb': each(declaration),
  'filter jsonb': filter,
};

/** A call's arguments, with users' data encoded. */
export function encodeUserData(called: SqlFunction, args: object, values: StoredValues): object {
  const encoded: Record<string, unknown> = { ...args };
  for (const [name, type] of called.parameters) {
    const encode = USER_DATA[`${name} ${type.replace('?', '')}`];
    if (encode && encoded[name] != null) encoded[name] = encode(encoded[name] as never, values);
  }
  return encoded;
}
