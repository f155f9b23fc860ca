/** A subscription that is in force. */
export interface TopicSubscription {
  queue: string;
  /** A topic's name, or a pattern. */
  topic: string;
  createdAt: Date;
  /** Whether a live process has a handler for the queue. */
  live: boolean;
  /** Whether the whole queue is paused. */
  paused: boolean;
  /** How many jobs wait in the queue, from whatever source. Above 2,000 it may be an estimate. */
  backlog: number;
}

/** A subscription as store_subscriptions reads it. */
export interface StoredSubscription {
  queue: string;
  pattern: string;
  regex: string | null;
}
