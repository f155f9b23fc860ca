import type { StoredOptions } from './enqueue-options.js';

/** The key of a job's stored `meta` that holds the topic that it was published to. */
export const TOPIC_KEY = '$topic';

export function withoutTopic(meta: Readonly<Record<string, string>>): Record<string, string> {
  const rest = { ...meta };
  delete rest[TOPIC_KEY];
  return rest;
}

/** Stands between an event's key and its topic, which cannot hold a star. The SQL has it as `e'\x1f*'`. */
const BEFORE_TOPIC = '\x1f*';

/** An event's options with its topic in its key, so that it is no duplicate of another topic's event. */
export function keyedByTopic(options: StoredOptions, topic: string): StoredOptions {
  const name = options.dedupe_key ? 'dedupe_key' : 'throttle_key';
  const key = options[name];
  return key ? { ...options, [name]: key + BEFORE_TOPIC + topic } : options;
}
