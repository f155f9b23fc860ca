import {
  type Duration,
  duration,
  integer,
  MAX_TIMER_MS,
  PgQueueError,
  type Rule,
  shape,
} from '@pg-queue/common';
import { type Backoff, backoff, defaultBackoff } from './backoff.js';
import { LIMIT_RULES, type Limits } from './limits.js';
import { integerCheck } from './option-checks.js';
import { kindCheck } from './queue-definition.js';

/** How a queue's jobs are run. */
export interface HandlerOptions extends Limits {
  /** Jobs, or batches, at once in this process. Default 10. */
  concurrency?: number;
  /** Then the job is dead. With 1 it is never started twice. Default 20. */
  maxAttempts?: number;
  /** Default: exponential from 1 s to 1 h, jittered. */
  backoff?: Backoff;
  /** Aborts `job.signal` and fails the attempt. Default `'15m'`. */
  timeout?: Duration | false;
  /** How long an aborted handler keeps its slot and keys if it does not end. Default `'5s'`. */
  abortGrace?: Duration;
  /** How long finished jobs and their results stay in the archive. Default `'1h'`. */
  keepFor?: Duration;
  /** How long dead jobs stay, unless others wait for them. Default: for ever. */
  keepDeadFor?: Duration;
  /** A job keeps the version under which it first started, and a lower one does not run it. Default 1. */
  version?: number;
  /** The method gets `Job[]`: up to `size` jobs, waiting at most `wait` (default 0) for more. */
  batch?: { size: number; wait?: Duration };
}

/** The options of one handler, which may share its queue with those of other kinds. */
export interface KindOptions extends HandlerOptions {
  /** It takes only the jobs of this kind. A handler without one takes the rest. */
  kind?: string;
}

export const maxAttemptsCheck = integerCheck(1, 1_000_000_000);
const timer = duration(1, MAX_TIMER_MS);
const timeout: Rule<number | false> = (value, name) => value !== false && timer(value, name);

const HANDLER_RULES = {
  concurrency: integer(1, 100_000),
  maxAttempts: maxAttemptsCheck.rule,
  backoff,
  timeout,
  abortGrace: duration(0, MAX_TIMER_MS),
  keepFor: duration(),
  keepDeadFor: duration(),
  version: integer(1, 1_000_000_000),
  batch: shape({ size: integer(1, 10_000), wait: duration(0, 3_600_000) }, ['size']),
  ...LIMIT_RULES,
};

export const handlerOptions = shape(HANDLER_RULES);
export const kindOptions = shape({ ...HANDLER_RULES, kind: kindCheck.rule });
export const concurrencyRule = HANDLER_RULES.concurrency;

export type ParsedHandlerOptions = ReturnType<typeof handlerOptions>;

export const HANDLER_DEFAULTS = {
  concurrency: 10,
  maxAttempts: 20,
  backoff: defaultBackoff as ReturnType<typeof backoff>,
  timeout: (15 * 60_000) as number | false,
  abortGrace: 5000,
  keepFor: 3_600_000,
  version: 1,
};

export type HandlerSettings = ParsedHandlerOptions & typeof HANDLER_DEFAULTS;

/** The module's options for a queue beat the handler's own, which beat the module's defaults. */
export function handlerSettings(
  queue: string,
  own: ParsedHandlerOptions,
  module: { defaults: ParsedHandlerOptions; queues: ReadonlyMap<string, ParsedHandlerOptions> },
): HandlerSettings {
  const configured = module.queues.get(queue);
  if (module.defaults.batch || (configured?.batch && !own.batch)) {
    const place = module.defaults.batch ? 'defaults' : `queues.${queue}`;
    throw new PgQueueError(
      'INVALID_OPTION',
      `PgQueueModule.${place}.batch would give a list to a handler that takes one job. Set batch in @JobHandler.`,
    );
  }
  return { ...HANDLER_DEFAULTS, ...module.defaults, ...own, ...configured };
}
