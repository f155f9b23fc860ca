import type { Pool } from 'pg';
import {
  type CallerTransaction,
  callback,
  type Duration,
  duration,
  type Executor,
  integer,
  invalidOption,
  type Logger,
  MAX_TIMER_MS,
  flag,
  type Parsed,
  record,
  type Rule,
} from '../../../common/src/index.js';
import type { ListenerConnectionOptions } from '../../../notifier/src/index.js';
import type { Job } from '../job/job.js';
import { queueName, type QueueRef } from '../job/queue-definition.js';
import { DEFAULT_SCHEMA, schemaName } from '../schema/schema-name.js';
import {
  handlerOptions,
  type HandlerOptions,
  type ParsedHandlerOptions,
} from '../worker/handler-options.js';

/**
 * Wraps every run. Once it calls `next`, the handler's outcome stands unless it throws or snoozes.
 * For a batch handler, `job` is the first job of `batch`, and a returned snooze holds for them all.
 */
export type Around<Manager = unknown> = (
  job: Job<unknown, Manager>,
  next: () => Promise<unknown>,
  batch?: readonly Job<unknown, Manager>[],
) => unknown;

export interface EngineOptions<Manager = unknown> {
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
  /** Wraps every run, for tenant context and error reporting. */
  around?: Around<Manager>;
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
  around: callback<Around>(),
};

export type EngineSettings = Required<Omit<Parsed<typeof ENGINE_RULES>, 'around'>> & {
  around?: Around;
};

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
    maxPayloadBytes: 16 * 2 ** 20,
    ...parsed,
  };
}

/** What the engine needs from the framework and the ORM around it. */
export interface EngineHost {
  logger: Logger;
  /** The app's pool on the primary, while it is connected. */
  pool(): Pool | undefined;
  /** How to open the one connection of our own, and whether to listen on it. */
  listener: Pick<ListenerConnectionOptions, 'config' | 'listen'>;
  /** Runs `work` so that its reads go to the primary, where there are replicas. */
  readFromPrimary?: <T>(work: () => T) => T;
  /** The transaction of a manager, or with none the ambient one. Throws for a manager in none. */
  transactionOf(manager: unknown): CallerTransaction | undefined;
  /** Stands for the app's ambient transaction, if one is open. */
  ambientTransaction(): unknown;
  /** That of new transactions, if the ORM sets one. */
  isolationLevel?: string;
  /** Runs `work` in a new transaction after `setUp`, giving it the ORM's manager and plain access. */
  transact<T>(setUp: string, work: (manager: unknown, sql: Executor) => Promise<T>): Promise<T>;
}
