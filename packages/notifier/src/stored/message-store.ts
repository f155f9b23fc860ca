import { type CallerTransaction, invalidOption, type Rule } from '@pg-queue/common';
import type { CheckedChannel } from '../channels/channel.js';

/**
 * Messages of one channel and key that were stored together. Each segment names the one before it,
 * so a reader notices any that is missing.
 */
export interface Segment {
  key: string | undefined;
  /** The id of its last message. */
  lastId: string;
  /** The last id before it with the same key. */
  previousId: string;
  /** The last id before it with any key. */
  previousInChannel: string;
  /** One line of JSON for each message, or null if they have expired. */
  payloads: string | null;
}

/**
 * The segments that end after an id, in order. Where there is none, it holds the last segment
 * without its payloads, so that the reader can tell whether it stands at the end.
 */
export interface Page {
  segments: Segment[];
  hasMore: boolean;
}

/** Where stored channels keep their messages. */
export interface MessageStore {
  /** The unstored channel that carries a stored channel's name when it has new messages. */
  readonly signalChannel: string;
  /** How long to wait before looking without a signal. */
  readonly pollMs: number;
  append(channel: CheckedChannel, json: string, transaction?: CallerTransaction): Promise<unknown>;
  /** Gives their ids to the messages of transactions that have committed. */
  settle(name: string): Promise<unknown>;
  /** Notes this moment. The function finds an id that comes before whatever is sent from now on. */
  markNow(name: string): () => Promise<string>;
  /** Reads the messages of all keys. */
  readChannel(name: string, after: string): Promise<Page>;
  readKey(channel: CheckedChannel, after: string): Promise<Page>;
  /** Resolves when everything appended outside a transaction has been answered. */
  flush(): Promise<void>;
}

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
