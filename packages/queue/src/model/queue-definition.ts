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
  /** Set if it defines one kind of the queue's jobs. */
  readonly kindName?: string;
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

/** The ways to give a queue or a kind its types. `More` is what else its definition has. */
export interface Define<More = unknown> {
  /** By a Standard Schema, which checks payloads at enqueue and before the handler. */
  <Schema extends StandardSchemaV1, Result = unknown>(
    name: string,
    options: { schema: Schema },
  ): QueueDefinition<
    StandardSchemaV1.InferOutput<Schema>,
    Result,
    StandardSchemaV1.InferInput<Schema>
  > &
    More;
  /** By its payload and result types alone. */
  <Payload = unknown, Result = unknown>(
    name: string,
    options?: { schema?: undefined },
  ): QueueDefinition<AsJson<Payload>, Result, Payload> & More;
  /** By those types, with a schema that gives that payload. */
  <Payload = unknown, Result = unknown>(
    name: string,
    options?: { schema?: StandardSchemaV1<Payload> },
  ): QueueDefinition<Payload, Result> & More;
}

/** What `defineQueue` gives beside the queue's definition. */
export interface WithKinds {
  /** Defines one kind of the queue's jobs, with types and a schema of its own. */
  readonly kind: Define;
}

const DEFINITION_RULES = { schema: standardSchema };

/** Defines a queue, so that the compiler checks its payloads, handler and results. */
export const defineQueue = ((given: string, options?: object): QueueDefinition => {
  const name = checkName(given, 'A queue name');
  const kind = (kindName: string, own?: object): QueueDefinition =>
    Object.freeze({
      name,
      kindName: kindCheck.rule(kindName, `A kind of "${name}"`),
      ...parseOptions(own, DEFINITION_RULES, 'kind'),
    });
  const definition = { name, ...parseOptions(options, DEFINITION_RULES, 'defineQueue') };
  return Object.freeze(Object.defineProperty(definition, 'kind', { value: kind }));
}) as Define<WithKinds>;

/** The checked name of a {@link QueueRef}, where it may be that of one kind. */
export function queueOf(queue: unknown): string {
  const isDefinition = typeof queue === 'object' && queue !== null;
  const name = checkName(isDefinition ? (queue as QueueDefinition).name : queue, 'A queue name');
  if (!isDefinition || !('isTopic' in queue)) return name;
  const message = `"${name}" is a topic, not a queue. A topic goes with publish and @JobSubscription.`;
  throw new PgQueueError('INVALID_NAME', message);
}

/** The same for a call that is about a whole queue. Given one kind, it would act on the others too. */
export function queueName(queue: unknown): string {
  const name = queueOf(queue);
  const kind = kindOf(queue as QueueRef);
  if (kind === undefined) return name;
  const message = `This takes the whole queue "${name}", not its kind "${kind}". To select jobs of one kind, use the option kind.`;
  throw new PgQueueError('INVALID_NAME', message);
}

/** The kind that a definition or else the option `kind` names. */
export function kindOf(queue: QueueRef, option?: string): string | undefined {
  const defined = typeof queue === 'string' ? undefined : queue.kindName;
  if (defined === undefined || (option ?? defined) === defined) return defined ?? option;
  const message = `The option kind is "${option}", but the definition is that of the kind "${defined}".`;
  throw new PgQueueError('INVALID_OPTION', message);
}

export function schemaOf(queue: QueueRef): StandardSchemaV1 | undefined {
  return typeof queue === 'string' ? undefined : queue.schema;
}
