import type { CallerTransaction } from '@pg-queue/common';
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
