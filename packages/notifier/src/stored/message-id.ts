import { invalidOption, type Rule } from '@pg-queue/common';

// An id is its segment's time in microseconds, and then three digits for its index there. All ids
// have the same length, so they compare as text.
const ID_LENGTH = 19;
const INDEX_DIGITS = 3;

/** Comes before every message. */
export const FIRST_ID = '0'.repeat(ID_LENGTH);
/** Comes after every message. It is the largest `bigint`. */
export const END_ID = '9223372036854775807';

export const MAX_SEGMENT_MESSAGES = 10 ** INDEX_DIGITS;

const INDEXES = Array.from({ length: MAX_SEGMENT_MESSAGES }, (_, index) =>
  String(index).padStart(INDEX_DIGITS, '0'),
);

export function toId(digits: string): string {
  return digits.padStart(ID_LENGTH, '0');
}

/** The part that the ids of one segment share. */
export function stampOf(id: string): string {
  return id.slice(0, -INDEX_DIGITS);
}

/** When a message was stored, in epoch milliseconds on the database's clock. */
export function timeOf(id: string): number {
  return Number(stampOf(id)) / 1000;
}

/** The last id that can have been given out before this time on the database's clock. */
export function idBeforeTime(epochMicros: number): string {
  return toId(idAt(String(Math.floor(epochMicros) - 1), MAX_SEGMENT_MESSAGES - 1));
}

export function indexOf(id: string): number {
  return Number(id.slice(-INDEX_DIGITS));
}

export function idAt(stamp: string, index: number): string {
  return stamp + INDEXES[index]!;
}

/** Nest answers with this status for an error that has these members, as those of `http-errors` do. */
const BAD_REQUEST = { status: 400, statusCode: 400, expose: true };

/** The option `after`. It often comes straight from a request, so a bad one is the client's mistake. */
export const afterRule: Rule<string> = (value, name) => {
  if (value === 'start') return FIRST_ID;
  if (typeof value === 'string' && /^\d{1,19}$/.test(value) && toId(value) <= END_ID) {
    return toId(value);
  }
  throw Object.assign(invalidOption(name, "'start' or the id of an event", value), BAD_REQUEST);
};
