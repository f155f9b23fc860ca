import { isDate, isMap, isSet, isUint8Array } from 'node:util/types';
import { Typeson, Undefined } from 'typeson';
import { PgQueueError } from './error.js';
import { checkJson, type JsonLimits, stringifyWithin } from './json.js';

// JSON that also keeps the kinds of value below. A value with none of them is written as itself.
// Any other is `{ "value": …, "$types": { "value.paidAt": "Date" } }`, so both read well in SQL.

/** The names are stored. The tests are Node's, since `instanceof` fails across Jest's realms. */
const KINDS = {
  undefined: {
    test: (value: unknown) => value === undefined,
    replace: () => null,
    revive: () => new Undefined(),
  },
  BigInt: { test: (value: unknown) => typeof value === 'bigint', replace: String, revive: BigInt },
  Date: {
    test: isDate,
    replace: (date: Date) => date.toJSON(),
    revive: (text: string | null) => new Date(text ?? NaN),
  },
  Buffer: {
    test: isUint8Array,
    replace: (bytes: Uint8Array) => Buffer.from(bytes).toString('base64'),
    revive: (text: string) => Buffer.from(text, 'base64'),
  },
  Map: {
    test: isMap,
    replace: (map: Map<unknown, unknown>) => [...map],
    revive: (entries: [unknown, unknown][]) => new Map(entries),
  },
  Set: {
    test: isSet,
    replace: (set: Set<unknown>) => [...set],
    revive: (members: unknown[]) => new Set(members),
  },
};
const KIND_LIST = Object.values(KINDS);

const BY_TO_JSON = {
  test: (value?: { toJSON?: unknown }) => typeof value?.toJSON === 'function',
  replace: (value: { toJSON(): unknown }) => value.toJSON(),
};

// What is registered later is tried first, so a Date's and a Buffer's own toJSON go unused.
const typeson = new Typeson({ cyclic: false }).register([
  { instance: BY_TO_JSON, literal: { ...BY_TO_JSON, testPlainObjects: true } },
  KINDS,
]);

function isWrapped(value: unknown): value is { value: unknown } {
  return typeof value === 'object' && value !== null && '$types' in value && 'value' in value;
}

/**
 * Like `encodeJson`, but it keeps `Date`, `Buffer`, `BigInt`, `Map`, `Set` and `undefined`.
 * An instance of another class becomes what its `toJSON` gives, or else a plain object.
 */
export function encodeRichJson(value: unknown, limits: JsonLimits): string {
  let isPlain = !isWrapped(value);
  let hasProtoKey = false;
  checkJson(value, limits, (member) => {
    if (member && Object.hasOwn(member, '__proto__')) hasProtoKey = true;
    const kind = KIND_LIST.find(({ test }) => test(member));
    if (!kind) return member;
    isPlain = false;
    return kind.replace(member);
  });
  if (isPlain) return stringifyWithin(value, limits);
  // The library would drop that key in silence.
  if (hasProtoKey) {
    const message = `${limits.subject} has a key "__proto__", which only plain JSON can keep.`;
    throw new PgQueueError('INVALID_PAYLOAD', message);
  }
  return stringifyWithin({ $types: {}, ...typeson.encapsulateSync({ value }) }, limits);
}

/** The value in what `encodeRichJson` wrote, once that has been parsed. */
export function reviveRichJson(parsed: unknown): unknown {
  return isWrapped(parsed) ? (typeson.reviveSync(parsed) as typeof parsed).value : parsed;
}

/** The value that `encodeRichJson` was given. */
export function decodeRichJson(json: string): unknown {
  return reviveRichJson(JSON.parse(json));
}
