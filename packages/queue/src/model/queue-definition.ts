import {
  parseOptions,
  PgQueueError,
  standardSchema,
  type StandardSchemaV1,
  text,
} from '@pg-queue/common';
import { textCheck } from './option-checks.js';

/**
 * A queue's name with its types. `Input` is what callers enqueue and what is stored; `Payload` is
 * what the handler gets, after the schema's transforms.
 */
export interface QueueDefinition<Payload = unknown, Result = unknown, Input = Payload> {
  readonly name: string;
  readonly schema?: StandardSchemaV1;
  /** Carries the types. It is never set. */
  readonly '~types'?: { payload: Payload; result: Result; input: Input };
}

/** A value as it comes out of JSON: a `Date` is text, and an instance of a class has lost its methods. */
export type AsJson<T> = unknown extends T
  ? T
  : T extends string | number | boolean | null | undefined | void
    ? T
    : T extends { toJSON(): infer Json }
      ? AsJson<Json>
      : T extends readonly unknown[]
        ? { [Index in keyof T]: AsJson<T[Index]> }
        : { [Key in keyof T as IsMethod<T[Key]> extends true ? never : Key]: AsJson<T[Key]> };

export type IsMethod<Member> = unknown extends Member
  ? false
  : Member extends (...args: never[]) => unknown
    ? true
    : false;

/** Wherever a queue is named, its name or its definition serves. */
export type QueueRef = string | QueueDefinition;

/** What may be enqueued on a queue. */
export type InputOf<Queue> =
  Queue extends QueueDefinition<unknown, unknown, infer Input> ? Input : unknown;
/** What a queue's handler gets. */
export type PayloadOf<Queue> =
  Queue extends QueueDefinition<infer Payload, unknown, unknown> ? Payload : unknown;
/** What a queue's handler returns, as whoever waits for it gets it. */
export type ResultOf<Queue> =
  Queue extends QueueDefinition<unknown, infer Result, unknown> ? AsJson<Result> : unknown;

export const MAX_QUEUE_NAME_BYTES = 200;
const checkName = text(MAX_QUEUE_NAME_BYTES, 'INVALID_NAME');
export const kindCheck = textCheck(200);

/** Defines a queue whose payloads a Standard Schema checks, at enqueue and before the handler. */
export function defineQueue<Schema extends StandardSchemaV1, Result = unknown>(
  name: string,
  options: { schema: Schema },
): QueueDefinition<
  StandardSchemaV1.InferOutput<Schema>,
  Result,
  StandardSchemaV1.InferInput<Schema>
>;
/** Defines a queue by its payload and result types alone. */
export function defineQueue<Payload = unknown, Result = unknown>(
  name: string,
  options?: { schema?: undefined },
): QueueDefinition<AsJson<Payload>, Result, Payload>;
/** Defines a queue by those types, with a schema that gives that payload. */
export function defineQueue<Payload = unknown, Result = unknown>(
  name: string,
  options?: { schema?: StandardSchemaV1<Payload> },
): QueueDefinition<Payload, Result>;
export function defineQueue(name: string, options?: object): QueueDefinition {
  return Object.freeze({
    name: checkName(name, 'A queue name'),
    ...parseOptions(options, { schema: standardSchema }, 'defineQueue'),
  });
}

/** The checked name of a {@link QueueRef}. */
export function queueName(queue: unknown): string {
  const isDefinition = typeof queue === 'object' && queue !== null;
  const name = checkName(isDefinition ? (queue as QueueDefinition).name : queue, 'A queue name');
  if (!isDefinition || !('isTopic' in queue)) return name;
  const message = `"${name}" is a topic, not a queue. A topic goes with publish and @JobSubscription.`;
  throw new PgQueueError('INVALID_NAME', message);
}

export function schemaOf(queue: QueueRef): StandardSchemaV1 | undefined {
  return typeof queue === 'string' ? undefined : queue.schema;
}
