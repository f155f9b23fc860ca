import { MethodMetadata } from '@pg-queue/common';
import {
  handlerEntry,
  type HandlerEntry,
  type HandlerOptions,
  type KindOptions,
  type QueueDefinition,
  queueOf,
  type QueueRef,
  type Snoozed,
} from '@pg-queue/queue';
import { type ModuleOption, takeModule } from '../discovery/module-option.js';
import type { Batch, Job } from './job.js';

/** Options of `@JobHandler`. */
export interface JobHandlerOptions extends KindOptions, ModuleOption {}

export const JOB_HANDLERS = new MethodMetadata<HandlerEntry & { module: string }>('JobHandler');

/** A decorator that compiles only on a method that takes `Input`, `Payload` or both, and gives `Output`. */
export type HandlerDecorator<Input, Output, Rest extends unknown[] = [], Payload = never> = <
  Method extends
    | ((input: Input, ...rest: Rest) => Output | Promise<Output>)
    | ([Payload] extends [never]
        ? never
        : (payload: Payload, input: Input, ...rest: Rest) => Output | Promise<Output>)
    | ([Payload] extends [never]
        ? never
        : (input: Input, payload: Payload, ...rest: Rest) => Output | Promise<Output>),
>(
  target: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

/** Makes a method the batch handler of a queue. A returned list holds each job's result. */
export function JobHandler<Payload, Result>(
  queue: QueueDefinition<Payload, Result, unknown>,
  options: JobHandlerOptions & Required<Pick<HandlerOptions, 'batch'>>,
): HandlerDecorator<Job<Payload>[], unknown, [batch: Batch], Payload[]>;
/** Makes a method the handler of a queue, with the definition's payload and result types. */
export function JobHandler<Payload, Result>(
  queue: QueueDefinition<Payload, Result, unknown>,
  options?: JobHandlerOptions,
): HandlerDecorator<Job<Payload>, Result | Snoozed, [], Payload>;
/** Makes a method of a provider or controller the handler of a queue. If it throws, the job is retried. */
export function JobHandler(queue: string, options?: JobHandlerOptions): MethodDecorator;
export function JobHandler(queue: QueueRef, options: JobHandlerOptions = {}): MethodDecorator {
  const subject = `@JobHandler("${queueOf(queue)}")`;
  const [module, rest] = takeModule(options, subject);
  const entry = { module, ...handlerEntry(queue, rest, subject) };
  return (target, key) => JOB_HANDLERS.add(target, key, entry);
}
