import {
  callback,
  type Duration,
  duration,
  flag,
  integer,
  invalidOption,
  MAX_TIMER_MS,
  type Parsed,
  record,
  type Rule,
} from '@pg-queue/common';
import { type Codec, codec } from './codec.js';
import {
  type HandlerOptions,
  handlerOptions,
  type ParsedHandlerOptions,
} from './handler-options.js';
import type { Around } from './handler.js';
import type { BeforeEnqueue, OnError } from './hooks.js';
import type { BaseJob } from './job.js';
import { queueName, type QueueRef } from './queue-definition.js';

export const DEFAULT_SCHEMA = 'pgqueue';

/** The name goes into SQL text and prefixes channel names, so it is kept plain and short. */
export const schemaName: Rule<string> = (value, name) => {
  if (typeof value === 'string' && /^(?!pg_)[A-Za-z_][\w-]{0,49}$/.test(value)) return value;
  const expected =
    'up to 50 letters, digits, underscores or hyphens, not starting with a digit or pg_';
  throw invalidOption(name, expected, value);
};

export interface EngineOptions<Job extends BaseJob = BaseJob> {
  /** Where the tables live. It also keeps two apps on one database apart. Default `'pgqueue'`. */
  schema?: string;
  /** `false` only checks the schema's version at boot. Default `true`. */
  migrate?: boolean;
  /** `false` for a process that only enqueues, or a list of the queues to work. Default `true`. */
  workers?: boolean | readonly QueueRef[];
  /** Handler options for all queues. A decorator's options beat these. */
  defaults?: HandlerOptions;
  /** Handler options by queue name. These beat a decorator's. */
  queues?: Record<string, HandlerOptions>;
  /** The safety net while notifications arrive; polling is faster while they do not. Default `'5s'`. */
  pollInterval?: Duration;
  /** How long a silent process keeps its jobs. Default `'30s'`. */
  lease?: Duration;
  /** How long running jobs get at shutdown before their signal aborts. Default `'20s'`. */
  shutdownTimeout?: Duration;
  /** The largest payload, result or step result, in bytes of JSON. Default 16 MiB, at most 64 MiB. */
  maxPayloadBytes?: number;
  /** Encodes payloads, results, steps, messages, progress and errors before they are stored. */
  codec?: Codec;
  /** Wraps every run, for tenant context and error reporting. */
  around?: Around<Job>;
  /** Sees each job of every enqueue, flow and publish, and may set its `group`, `meta` and `tags`. */
  beforeEnqueue?: BeforeEnqueue;
  /** Hears of every failed attempt of this process, timeouts included. */
  onError?: OnError<Job>;
}

const workers: Rule<boolean | string[]> = (value, name) => {
  if (typeof value === 'boolean') return value;
  if (!Array.isArray(value)) throw invalidOption(name, 'true, false or a list of queues', value);
  return value.map(queueName);
};

const queues: Rule<Map<string, ParsedHandlerOptions>> = (value, name) =>
  new Map(
    Object.entries(record(value, name)).map(([queue, options]) => [
      queueName(queue),
      handlerOptions(options, `${name}.${queue}`),
    ]),
  );

export const ENGINE_RULES = {
  schema: schemaName,
  migrate: flag,
  workers,
  defaults: handlerOptions,
  queues,
  pollInterval: duration(10, MAX_TIMER_MS),
  lease: duration(500, MAX_TIMER_MS),
  shutdownTimeout: duration(0, MAX_TIMER_MS),
  maxPayloadBytes: integer(1, 64 * 2 ** 20),
  codec,
  around: callback<Around>(),
  beforeEnqueue: callback<BeforeEnqueue>(),
  onError: callback<OnError>(),
};

export type EngineSettings = Required<
  Omit<Parsed<typeof ENGINE_RULES>, 'codec' | 'around' | 'beforeEnqueue' | 'onError'>
> & {
  /** How long a run that has only waits left stays before it parks. Only the test helpers change it. */
  lingerMs: number;
  codec?: Codec;
  around?: Around;
  beforeEnqueue?: BeforeEnqueue;
  onError?: OnError;
};

export const DEFAULT_MAX_PAYLOAD_BYTES = 16 * 2 ** 20;

export function engineSettings(parsed: Parsed<typeof ENGINE_RULES>): EngineSettings {
  return {
    schema: DEFAULT_SCHEMA,
    migrate: true,
    workers: true,
    defaults: {},
    queues: new Map(),
    pollInterval: 5000,
    lease: 30_000,
    shutdownTimeout: 20_000,
    maxPayloadBytes: DEFAULT_MAX_PAYLOAD_BYTES,
    lingerMs: 25,
    ...parsed,
  };
}
