// Node 20.19 fails with ERR_REQUIRE_CYCLE_MODULE if we import the main entry and an earlier import,
// such as Apollo, requires it.
import { LRUCache } from 'lru-cache/raw';
import {
  type Duration,
  duration,
  integer,
  invalidOption,
  type Logger,
  parseOptions,
  refuseExtra,
} from '@pg-queue/common';
import type { ChannelEvent, CheckedChannel } from '../channels/channel.js';
import type { Subscriptions } from '../subscriptions/subscriptions.js';

/** Keys are compared as text, so the payload `'42'` drops the key `42`. */
export type CacheKey = string | number;

/** Options of `Notifier.cache`. */
export interface CacheOptions {
  /** The most entries kept; the least recently used go first. Default 10,000. */
  max?: number;
  /** Also reloads an entry this long after it was asked for. By default entries do not expire. */
  ttl?: Duration;
}

/** A read-through cache that notifications keep fresh. */
export interface NotifiedCache<Key extends CacheKey, Value> {
  /** The cached value, or else the loaded one. Callers of one key share a load. */
  get(key: Key): Promise<Value>;
  /** Drops everything, in this process only. */
  clear(): void;
  /** Unsubscribes. From then on `get` always loads. */
  close(): void;
}

interface CacheWiring {
  subscriptions: Subscriptions;
  logger: Logger;
  /** Runs a load in an async context that belongs to no caller, and reads from the primary. */
  runLoad: <T>(load: () => T) => T;
}

interface Entry<Value> {
  value: Promise<Value>;
  /** While the load is running, the time from which callers start another. */
  sharedUntil?: number;
}

// A load may never end, as on a silent socket, and must not hang its key for good.
const SHARED_LOAD_MS = 30_000;

const RULES = { max: integer(1, 10_000_000), ttl: duration(1) };

function isKey(value: unknown): value is CacheKey {
  return typeof value === 'string' || typeof value === 'number';
}

export function createCache<Key extends CacheKey, Value>(
  channel: CheckedChannel,
  load: (key: Key) => Value | PromiseLike<Value>,
  options: CacheOptions | undefined,
  { subscriptions, logger, runLoad }: CacheWiring,
): NotifiedCache<Key, Value> {
  const { max = 10_000, ttl } = parseOptions(options, RULES, 'cache options');
  // The entries are the loads themselves, so one that is invalidated on its way is simply gone.
  const entries = new LRUCache<string, Entry<Value>>({ max, ttl });
  let subscribed = true;

  const unsubscribe = subscriptions.add({
    channel,
    handler(event: ChannelEvent<unknown>): void {
      const key = event.type === 'message' ? event.payload : undefined;
      if (isKey(key) && key !== '') entries.delete(String(key));
      else if (entries.size > 0) entries.clear();
    },
    onEnd(error): void {
      subscribed = false;
      entries.clear();
      if (error) logger.warn(`The cache on "${channel.name}" keeps nothing. ${error.message}`);
    },
  });

  // In a caller's ambient transaction, a load could share rows that are old or never commit.
  const loadDetached = (key: Key): Promise<Value> => runLoad(async () => load(key));

  return {
    async get(key: Key, ...extra: []): Promise<Value> {
      refuseExtra(extra, "A cache's get", 'only a key');
      if (!isKey(key)) throw invalidOption('The key', 'a string or a number', key);
      if (!subscribed || !subscriptions.isListening(channel.name)) return loadDetached(key);
      const name = String(key);
      const cached = entries.get(name);
      if (cached && (!cached.sharedUntil || performance.now() < cached.sharedUntil))
        return cached.value;
      const entry: Entry<Value> = {
        value: loadDetached(key),
        sharedUntil: performance.now() + SHARED_LOAD_MS,
      };
      entries.set(name, entry);
      entry.value.then(
        () => (entry.sharedUntil = undefined),
        () => entries.peek(name) === entry && entries.delete(name),
      );
      return entry.value;
    },
    clear: (): void => entries.clear(),
    close(): void {
      subscribed = false;
      entries.clear();
      void unsubscribe();
    },
  };
}
