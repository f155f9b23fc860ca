import { getHeapStatistics } from 'node:v8';
import { PgQueueError } from '@pg-queue/common';
import type { Draft } from './job-drafter.js';

/** The most that this process's heap may grow to. */
export const HEAP_BYTES = getHeapStatistics().heap_size_limit;

/** Postgres takes 1 GB in a statement, and a string about half of that. */
const MOST_STATEMENT_BYTES = 256 * 2 ** 20;
/** A call's JSON is in memory twice while it is sent, beside the caller's own objects. */
const MOST_BYTES = Math.min(MOST_STATEMENT_BYTES, Math.floor(HEAP_BYTES / 4));
const MOST_BYTES_KEPT_UNMEASURED = 16 * 2 ** 20;

/**
 * Makes a draft of each item, or refuses the call if they add up to too much. A large call's later
 * drafts are made twice, first only to be measured, so that a refusal takes little memory.
 */
export function draftAll<Item>(
  call: string,
  items: readonly Item[],
  draftOf: (item: Item, index: number) => Draft,
): Draft[] {
  const drafts: Draft[] = [];
  let bytes = 0;
  for (let index = 0; index < items.length; index++) {
    const draft = draftOf(items[index] as Item, index);
    bytes += weightOf(draft);
    if (bytes <= MOST_BYTES_KEPT_UNMEASURED) drafts.push(draft);
    else if (bytes > MOST_BYTES) throw tooLarge(call);
  }
  for (let index = drafts.length; index < items.length; index++) {
    drafts.push(draftOf(items[index] as Item, index));
  }
  return drafts;
}

/** About the bytes that a draft takes in a statement. */
export function weightOf({ json, options }: Draft): number {
  // Text that is not ASCII takes more bytes than characters. That matters only if there is much of it.
  const payload = json.length > 200 ? Buffer.byteLength(json) : json.length;
  if (!options) return payload + 1;
  const keys =
    (options.group_key?.length ?? 0) +
    (options.ordering_key?.length ?? 0) +
    (options.tags?.join().length ?? 0) +
    ((options.dedupe_key ?? options.throttle_key)?.length ?? 0);
  return payload + keys + (options.meta ? JSON.stringify(options.meta).length : 0) + 100;
}

function tooLarge(call: string): PgQueueError {
  const why = MOST_BYTES < MOST_STATEMENT_BYTES ? ", a quarter of this process's heap" : '';
  return new PgQueueError(
    'PAYLOAD_TOO_LARGE',
    `One ${call} takes at most ${MOST_BYTES} bytes${why}. Make several calls in one transaction.`,
  );
}
