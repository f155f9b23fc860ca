import type { StandardSchemaV1 } from '@pg-queue/common';
import type { Declaration } from './declaration.js';
import type { HandlerSettings } from './handler-options.js';
import type { BaseJob, Batch } from './job.js';

/** The code that works one queue. */
export interface Handler {
  queue: string;
  schema?: StandardSchemaV1;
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
  { queue, workedWith }: Handler,
  workers: boolean | readonly string[],
): boolean {
  if (typeof workers === 'boolean') return workers;
  return workers.some((name) => name === queue || name === workedWith || workedWith === '*');
}

/** What the database needs to know of a handler, for processes that do not have its code. */
export function declarationOf({ queue, options }: Handler): Declaration {
  const { globalConcurrency, groupConcurrency, rateLimit, groupRateLimit } = options;
  const limits = { globalConcurrency, groupConcurrency, rateLimit, groupRateLimit };
  const definition = {
    maxAttempts: options.maxAttempts,
    keepMs: options.keepFor,
    keepDeadMs: options.keepDeadFor,
    limits,
  };
  return { kind: 'handler', name: queue, definition };
}
