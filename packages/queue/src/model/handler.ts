import { isDeepStrictEqual } from 'node:util';
import { PgQueueError, type StandardSchemaV1 } from '@pg-queue/common';
import type { Declaration } from './declaration.js';
import { type HandlerSettings, kindOptions, type ParsedHandlerOptions } from './handler-options.js';
import type { BaseJob, Batch } from './job.js';
import { kindOf, queueOf, type QueueRef, schemaOf } from './queue-definition.js';

/** What a handler says of itself. */
export interface HandlerEntry {
  queue: string;
  kind?: string;
  schema?: StandardSchemaV1;
  /** Its options without the module's. */
  own: ParsedHandlerOptions;
}

/** The code that works one queue, or one kind of its jobs. */
export interface Handler extends HandlerEntry {
  /** Names it in errors, as in `Mail.send`. */
  label: string;
  /** `QueueService.work` made it, so it may come and go while the process runs. */
  isTransient?: boolean;
  /** For a queue with no schema of its own: the schemas of the topics that it subscribes to, by name. */
  topicSchemas?: ReadonlyMap<string | undefined, StandardSchemaV1>;
  options: HandlerSettings;
  /** A `workers` list that names this other queue, or with `'*'` any queue, takes in this handler too. */
  workedWith?: string;
  /** Gets a job, or with the `batch` option a list of them and their batch. */
  handle(input: BaseJob | BaseJob[], batch?: Batch): unknown;
}

/**
 * Wraps every run. Once it calls `next`, the handler's outcome stands unless it throws or snoozes.
 * For a batch handler, `job` is the first job of `batch`, and a returned snooze holds for them all.
 */
export type Around<Job extends BaseJob = BaseJob> = (
  job: Job,
  next: () => Promise<unknown>,
  batch?: readonly Job[],
) => unknown;

/** Whether a process with this `workers` option runs the handler. */
export function isWorked(
  { queue, workedWith, isTransient }: Handler,
  workers: boolean | readonly string[],
): boolean {
  if (typeof workers === 'boolean') return workers;
  // A list can only name queues that have a handler at boot.
  return (
    isTransient ||
    workers.some((name) => name === queue || name === workedWith || workedWith === '*')
  );
}

/** Checks a handler's queue and options. `subject` names them in errors. */
export function handlerEntry(queue: QueueRef, options: unknown, subject: string): HandlerEntry {
  const name = queueOf(queue);
  const { kind, ...own } = kindOptions(options, subject);
  return { queue: name, kind: kindOf(queue, kind), schema: schemaOf(queue), own };
}

/** What each kind has for itself. Every other option is the queue's. */
const KIND_OPTIONS = new Set(['maxAttempts', 'backoff', 'timeout', 'abortGrace', 'version']);

/**
 * The options that the handlers of one queue share, with the others as the handler of the rest has them.
 * It throws if they cannot work side by side.
 */
export function queueSettings(handlers: readonly Handler[]): HandlerSettings {
  // Failing that, the one with the fewest options of its own is the likeliest to be like most.
  const weigh = ({ kind, own }: Handler): number =>
    kind === undefined ? -1 : Object.keys(own).length;
  const { queue, options } = handlers.reduce((least, one) =>
    weigh(one) < weigh(least) ? one : least,
  );
  const shared: Record<string, unknown> = { ...options };
  const byKind = new Map<string | undefined, Handler>();
  const setBy = new Map<string, Handler>();
  for (const handler of handlers) {
    const { kind, label, own } = handler;
    const twin = byKind.get(kind);
    if (twin) {
      const what = kind === undefined ? 'The queue' : `The kind "${kind}" of`;
      const advice =
        handler.isTransient || twin.isTransient
          ? 'Stop one'
          : 'Keep one, and list its class as a provider of one module only';
      throw new PgQueueError(
        'DUPLICATE_HANDLER',
        `${what} "${queue}" has two handlers: ${twin.label} and ${label}. ${advice}, or give each its own kind.`,
      );
    }
    byKind.set(kind, handler);
    if (own.batch && handlers.length > 1) {
      const message = `${label} takes batches, so it must be the only handler of "${queue}". Give it a queue of its own.`;
      throw new PgQueueError('INVALID_OPTION', message);
    }
    for (const name of Object.keys(own) as (keyof typeof own)[]) {
      if (KIND_OPTIONS.has(name)) continue;
      const other = setBy.get(name) ?? handler;
      if (!isDeepStrictEqual(other.own[name], own[name])) {
        throw new PgQueueError(
          'INVALID_OPTION',
          `${other.label} and ${label} differ in ${name}, which holds for all kinds of "${queue}". Set it in one place.`,
        );
      }
      setBy.set(name, other);
      shared[name] = handler.options[name];
    }
  }
  return shared as HandlerSettings;
}

/** What a claim must know of a worker's handlers. */
export interface Kinds {
  /** Those that it takes. Unset if a handler takes the rest. */
  kinds?: Record<string, true>;
  /** Those whose `maxAttempts` or `version` is not the queue's. The fewer, the cheaper a claim. */
  byKind?: Record<string, [maxAttempts: number, version: number]>;
}

export function kindsOf(handlers: readonly Handler[], shared: HandlerSettings): Kinds {
  const differing = handlers
    .filter(
      ({ options }) =>
        options.maxAttempts !== shared.maxAttempts || options.version !== shared.version,
    )
    .map(({ kind = '', options }) => [kind, [options.maxAttempts, options.version]]);
  const takesAll = handlers.some(({ kind }) => kind === undefined);
  return {
    kinds: takesAll ? undefined : Object.fromEntries(handlers.map(({ kind = '' }) => [kind, true])),
    byKind: differing.length > 0 ? (Object.fromEntries(differing) as Kinds['byKind']) : undefined,
  };
}

/** What the database needs to know of a queue's handlers, for processes that do not have their code. */
export function declarationOf(handlers: readonly Handler[], shared: HandlerSettings): Declaration {
  const { globalConcurrency, groupConcurrency, rateLimit, groupRateLimit } = shared;
  const definition = {
    maxAttempts: shared.maxAttempts,
    keepMs: shared.keepFor,
    keepDeadMs: shared.keepDeadFor,
    limits: { globalConcurrency, groupConcurrency, rateLimit, groupRateLimit },
    ...kindsOf(handlers, shared),
    isTransient: handlers.every(({ isTransient }) => isTransient) || undefined,
  };
  return { kind: 'handler', name: (handlers[0] as Handler).queue, definition };
}
