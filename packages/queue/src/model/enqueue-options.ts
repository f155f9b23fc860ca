import { types } from 'node:util';
import {
  type Duration,
  duration,
  integer,
  invalidOption,
  isStorable,
  type Parsed,
  parseOptions,
  PgQueueError,
  record,
  type Rule,
  shape,
} from '@pg-queue/common';
import { maxAttempts } from './handler-options.js';
import { jobKey } from './limits.js';

/** Options of one job. Keys are scoped to their queue and group. */
export interface JobOptions {
  /** Start no earlier than this long from now. */
  delay?: Duration;
  /** Start no earlier than this: a `Date`, or ISO 8601 text with its offset. */
  runAt?: Date | string;
  /** From -32768 to 32767. Lower runs first. Default 0. */
  priority?: number;
  /** Overrides the handler's. */
  maxAttempts?: number;
  /** Overrides the handler's. */
  keepFor?: Duration;
  /** While a job with this key waits or runs, return its id and drop the new payload. */
  unique?: string;
  /** Replace the waiting job's payload and push its start back. */
  debounce?: { key: string; wait: Duration };
  /** Accept one job for each window. */
  throttle?: { key: string; window: Duration };
  /** Jobs with one key run one at a time and in order, through retries. */
  orderingKey?: string;
  /** The tenant. Groups take turns, and have the group limits. */
  group?: string;
  /** Up to 8 KiB of strings that travel with the job, such as a request id. */
  meta?: Record<string, string>;
}

/** Options as drafts-of.sql and pass-throttles.sql read them. */
export interface StoredOptions {
  queue?: string;
  group_key?: string;
  priority?: number;
  delay_ms?: number;
  run_at?: string;
  max_attempts?: number;
  keep_ms?: number;
  meta?: Record<string, string>;
  dedupe_key?: string;
  throttle_key?: string;
  throttle_ms?: number;
  ordering_key?: string;
}

const MAX_META_BYTES = 8192;
// Text without an offset would be read in whatever time zone the process happens to have.
const ISO_WITH_OFFSET = /^(\d{4}-\d\d-\d\d)T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/;

function toDate(value: unknown): Date | undefined {
  if (types.isDate(value)) return value;
  const day = typeof value === 'string' ? ISO_WITH_OFFSET.exec(value)?.[1] : undefined;
  // JavaScript would turn 30 February into a day in March.
  return day && new Date(day).toJSON()?.startsWith(day) ? new Date(value as string) : undefined;
}

const runAt: Rule<string> = (value, name) => {
  const date = toDate(value);
  if (date && date.getUTCFullYear() >= 1 && date.getUTCFullYear() <= 9999)
    return date.toISOString();
  const expected = "a valid Date before the year 10000, or text such as '2030-01-31T09:00:00Z'";
  throw invalidOption(name, expected, value);
};

const meta: Rule<Record<string, string>> = (value, name) => {
  const given = record(value, name);
  // A Map or Headers has no entries of its own, and would arrive empty.
  if (Symbol.iterator in given) throw invalidOption(name, 'a plain object', value);
  const entries = Object.entries(given).filter(([, item]) => item !== undefined);
  let bytes = 0;
  for (const [key, item] of entries) {
    if (typeof item !== 'string' || !isStorable(key) || !isStorable(item)) {
      throw invalidOption(
        `${name}.${key.slice(0, 60)}`,
        'text without NUL or half a surrogate pair',
        item,
      );
    }
    bytes += Buffer.byteLength(key + item);
    if (bytes > MAX_META_BYTES) throw invalidOption(name, `at most ${MAX_META_BYTES} bytes`, value);
  }
  return Object.fromEntries(entries) as Record<string, string>;
};

export const JOB_RULES = {
  delay: duration(),
  runAt,
  priority: integer(-32768, 32767),
  maxAttempts,
  keepFor: duration(),
  unique: jobKey,
  debounce: shape({ key: jobKey, wait: duration() }, ['key', 'wait']),
  throttle: shape({ key: jobKey, window: duration(1) }, ['key', 'window']),
  orderingKey: jobKey,
  group: jobKey,
  meta,
};

/** Pairs of options that a job cannot have together, and why. stored-options.sql reads them too. */
export const EXCLUSIVE_OPTIONS = [
  ['delay', 'runAt', 'both set the start'],
  ['debounce', 'delay', 'both set the start'],
  ['debounce', 'runAt', 'both set the start'],
  ['unique', 'debounce', 'one keeps the first payload and the other the last'],
  ['unique', 'throttle', 'each has its own rule for duplicates'],
  ['debounce', 'throttle', 'each has its own rule for duplicates'],
  ['debounce', 'orderingKey', 'a replaced payload would run out of order'],
] as const;

function assertCombinable(options: Parsed<typeof JOB_RULES>, name: string): void {
  for (const [a, b, reason] of EXCLUSIVE_OPTIONS) {
    if (options[a] !== undefined && options[b] !== undefined) {
      throw new PgQueueError('INVALID_OPTION', `${name} cannot combine ${a} and ${b}: ${reason}.`);
    }
  }
}

/**
 * Checks a job's options. `rules` are `JOB_RULES` and those for whatever else the same object holds.
 * Gives undefined for a plain job.
 */
export function storedOptions(
  given: unknown,
  rules: typeof JOB_RULES,
  name: string,
): StoredOptions | undefined {
  const options = parseOptions(given, rules, name);
  let count = 0;
  for (const key in options) if (key in JOB_RULES) count++;
  if (count === 0) return undefined;
  if (count > 1) assertCombinable(options, name);
  const { unique, debounce, throttle } = options;
  return {
    group_key: options.group,
    priority: options.priority,
    delay_ms: options.delay ?? debounce?.wait,
    run_at: options.runAt,
    max_attempts: options.maxAttempts,
    keep_ms: options.keepFor,
    meta: options.meta,
    dedupe_key: unique ? `u${unique}` : debounce && `d${debounce.key}`,
    throttle_key: throttle?.key,
    throttle_ms: throttle?.window,
    ordering_key: options.orderingKey,
  };
}
