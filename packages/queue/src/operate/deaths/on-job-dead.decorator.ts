import { DEFAULT_MODULE, MethodMetadata, moduleName, record, text } from '@pg-queue/common';
import {
  type HandlerOptions,
  handlerOptions,
  type ParsedHandlerOptions,
} from '../../model/handler-options.js';
import type { PayloadDecorator } from '../../model/payload-decorator.js';
import { queueName, type QueueRef } from '../../model/queue-definition.js';
import type { JobDetails } from '../admin/search/job-record.js';

/** Options of `@OnJobDead`. */
export interface OnJobDeadOptions extends HandlerOptions {
  /** Tells several methods for one queue apart, in this app or in others, so that each hears of every death. */
  name?: string;
  /** The `name` of a `PgQueueModule`. Default: the one without a name. */
  module?: string;
}

export interface OnJobDeadEntry {
  module: string;
  deathsOf: string;
  /** The queue of the method's own jobs. */
  queue: string;
  options: ParsedHandlerOptions;
}

export const DEATH_LISTENERS = new MethodMetadata<OnJobDeadEntry>('OnJobDead');

/**
 * Runs a method once for each job that dies in a queue, or with `'*'` in any. It runs as a job of
 * its own in the queue `dead:QUEUE`, and `job.payload` is the dead job as `getJob` gives it.
 */
export function OnJobDead(
  queue: QueueRef,
  options: OnJobDeadOptions = {},
): PayloadDecorator<JobDetails, JobDetails> {
  const deathsOf = queueName(queue);
  const subject = `@OnJobDead("${deathsOf}")`;
  const { module = DEFAULT_MODULE, name, ...rest } = record(options, `The options of ${subject}`);
  const suffix = name === undefined ? '' : `#${text(50)(name, `${subject}.name`)}`;
  const entry = {
    module: module === DEFAULT_MODULE ? DEFAULT_MODULE : moduleName(module, `${subject}.module`),
    deathsOf,
    queue: queueName(`dead:${deathsOf}${suffix}`),
    options: handlerOptions(rest, subject),
  };
  return (target, key) => DEATH_LISTENERS.add(target, key, entry);
}
