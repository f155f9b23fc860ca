import pg from 'pg';
import {
  type Duration,
  parseOptions,
  PgQueueError,
  type PgQueueErrorCode,
  type Rule,
  unchecked,
} from '@pg-queue/common';
import { type BackoffFormula, backoffFormula } from './backoff.js';
import { maxAttemptsCheck } from './handler-options.js';
import { jobKeyCheck } from './limits.js';
import {
  durationCheck,
  durationOrTime,
  flagCheck,
  integerCheck,
  metaCheck,
  nestedAs,
  objectOf,
  rulesOf,
  storedAs,
  textListCheck,
  timeCheck,
  valueOrObject,
} from './option-checks.js';
import { kindCheck } from './queue-definition.js';

/** A `unique` key, with what happens while it is taken. */
export interface UniqueOptions {
  key: string;
  /** A job with the key takes this call's payload and options. If it is running, a new job follows it. */
  replace?: boolean;
  /** The key stays taken for this long after its job has ended, whatever `keepFor` is. */
  for?: Duration;
}

/** Options of one job. Keys are scoped to their queue and group. */
export interface JobOptions {
  /** Picks the handler, in a queue that has several. */
  kind?: string;
  /** Start no earlier than this long from now. */
  delay?: Duration;
  /** Start no earlier than this: a `Date`, or ISO 8601 text with its offset. */
  runAt?: Date | string;
  /** A job that has not ended by then is dead, with `JOB_EXPIRED`: a duration from now, or a time as for `runAt`. */
  deadline?: Duration | Date | string;
  /** From -32768 to 32767. Lower runs first. Default 0. */
  priority?: number;
  /** Overrides the handler's. */
  maxAttempts?: number;
  /** Overrides the handler's. A function cannot be stored. */
  backoff?: BackoffFormula;
  /** Overrides the handler's. */
  keepFor?: Duration;
  /** The job's business key. While a job with it waits or runs, return its id and drop the new payload. */
  unique?: string | UniqueOptions;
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
  /** Up to 20 labels, such as `user:7`, by which lists and bulk actions find the job. */
  tags?: readonly string[];
}

/** One job of `QueueService.enqueueMany`. */
export interface BulkJob<Payload = unknown> extends JobOptions {
  payload: Payload;
}

/** Options as drafts_of and pass_throttles read them. */
export interface StoredOptions {
  queue?: string;
  kind?: string;
  group_key?: string;
  priority?: number;
  delay_ms?: number;
  run_at?: string;
  deadline?: string;
  deadline_ms?: number;
  max_attempts?: number;
  backoff?: BackoffFormula<number>;
  keep_ms?: number;
  meta?: Record<string, string>;
  dedupe_key?: string;
  throttle_key?: string;
  throttle_ms?: number;
  ordering_key?: string;
  replaces?: boolean;
  hold_ms?: number;
  tags?: string[];
}

export const MAX_TAG_BYTES = 200;
const uniqueKey = storedAs('dedupe_key', jobKeyCheck, 'u');

/** Each option's check, and its field in `StoredOptions`. The checks of SQL callers are made from this. */
const JOB_OPTIONS = {
  kind: storedAs('kind', kindCheck),
  delay: storedAs('delay_ms', durationCheck()),
  runAt: storedAs('run_at', timeCheck),
  deadline: durationOrTime<StoredOptions>(
    storedAs('deadline_ms', durationCheck()),
    storedAs('deadline', timeCheck),
  ),
  priority: storedAs('priority', integerCheck(-32768, 32767)),
  maxAttempts: storedAs('max_attempts', maxAttemptsCheck),
  backoff: nestedAs('backoff', backoffFormula),
  keepFor: storedAs('keep_ms', durationCheck()),
  unique: valueOrObject<StoredOptions>(
    uniqueKey,
    objectOf<StoredOptions>(
      {
        key: uniqueKey,
        replace: storedAs('replaces', flagCheck),
        for: storedAs('hold_ms', durationCheck()),
      },
      ['key'],
    ),
  ),
  debounce: objectOf<StoredOptions>(
    { key: storedAs('dedupe_key', jobKeyCheck, 'd'), wait: storedAs('delay_ms', durationCheck()) },
    ['key', 'wait'],
  ),
  throttle: objectOf<StoredOptions>(
    {
      key: storedAs('throttle_key', jobKeyCheck),
      window: storedAs('throttle_ms', durationCheck(1)),
    },
    ['key', 'window'],
  ),
  orderingKey: storedAs('ordering_key', jobKeyCheck),
  group: storedAs('group_key', jobKeyCheck),
  meta: storedAs('meta', metaCheck(8192)),
  tags: storedAs('tags', textListCheck(20, MAX_TAG_BYTES)),
} satisfies Record<keyof JobOptions, unknown>;

/** Pairs of options that a job cannot have together, and why. */
const EXCLUSIVE_OPTIONS = [
  ['delay', 'runAt', 'both set the start'],
  ['debounce', 'delay', 'both set the start'],
  ['debounce', 'runAt', 'both set the start'],
  ['unique', 'debounce', 'one keeps the first payload and the other the last'],
  ['unique', 'throttle', 'each has its own rule for duplicates'],
  ['debounce', 'throttle', 'each has its own rule for duplicates'],
  ['debounce', 'orderingKey', 'a replaced payload would run out of order'],
] as const;

export const JOB_RULES = rulesOf(JOB_OPTIONS);

/** The rules for a job that is given whole, with its payload, and must not be deduplicated for this reason. */
export function wholeJobRules(
  reason: string,
  code: PgQueueErrorCode = 'INVALID_OPTION',
): Omit<typeof JOB_RULES, 'unique'> & { unique: Rule<never>; payload: Rule<unknown> } {
  const refused = (_: unknown, name: string): never => {
    throw new PgQueueError(code, `${name} cannot be used ${reason}.`);
  };
  return {
    ...JOB_RULES,
    unique: refused,
    debounce: refused,
    throttle: refused,
    payload: unchecked,
  };
}

const allOptions = objectOf<StoredOptions>(JOB_OPTIONS);

const cannotCombine = (name: string, [a, b, reason]: readonly string[]): string =>
  `${name} cannot combine ${a} and ${b}: ${reason}.`;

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
  const pair = count > 1 && EXCLUSIVE_OPTIONS.find(([a, b]) => a in options && b in options);
  if (pair) throw new PgQueueError('INVALID_OPTION', cannotCombine(name, pair));
  const stored: StoredOptions = {};
  allOptions.store(options, stored);
  return stored;
}

/** The same as PL/pgSQL statements, for check-options.sql. */
export const CHECK_JOB_OPTIONS: string = [
  allOptions.sql('v_given', ''),
  ...EXCLUSIVE_OPTIONS.map((pair) => {
    const message = pg.escapeLiteral(cannotCombine('', pair));
    return `if v_given ?& '{${pair[0]},${pair[1]}}' then perform pgqueue.refuse('INVALID_OPTION', p_name || ${message}); end if;`;
  }),
].join('\n');

const { delay, priority, maxAttempts, kind } = JOB_OPTIONS;
const SIMPLE = Object.entries({ unique: uniqueKey, delay, priority, maxAttempts, kind });

/** The options that the SQL function `enqueue` hands straight to insert_simple, and their checks as its arguments. */
export const SIMPLE_OPTIONS = {
  simple_options: `'{${SIMPLE.map(([key]) => key).join()}}'`,
  simple_arguments: SIMPLE.map(([key, option]) =>
    option.sqlArgument(`v_given -> '${key}'`, `.${key}`).replace(`p_name || '`, `'enqueue`),
  ).join(', '),
};
