import { parseOptions, standardSchema, type StandardSchemaV1, text } from '@pg-queue/common';
import type { AsJson } from '../../model/queue-definition.js';

/** A message's name with its types. `Input` is what is sent, and `Payload` what is received. */
export interface MessageDefinition<
  Payload = unknown,
  Input = Payload,
  Name extends string = string,
> {
  readonly name: Name;
  readonly schema?: StandardSchemaV1;
  /** Carries the types. It is never set. */
  readonly '~message'?: { payload: Payload; input: Input };
}

/** Wherever a message is named, its name or its definition serves. */
export type MessageRef = string | MessageDefinition;

/** What may be sent as a message. */
export type MessageInput<Ref> =
  Ref extends MessageDefinition<unknown, infer Input> ? Input : unknown;

/** A message as `job.receive` gives it. */
export type Message<Ref = string> =
  Ref extends MessageDefinition<infer Payload, unknown, infer Name>
    ? { name: Name; payload: Payload }
    : { name: Ref; payload: unknown };

/** As long as a step's name, since a receive waits for the message of that name by default. */
const checkName = text(500, 'INVALID_NAME');

/** Defines a message whose payloads a Standard Schema checks, when it is sent and when it is received. */
export function defineMessage<Schema extends StandardSchemaV1, Name extends string = string>(
  name: Name,
  options: { schema: Schema },
): MessageDefinition<
  StandardSchemaV1.InferOutput<Schema>,
  StandardSchemaV1.InferInput<Schema>,
  Name
>;
/** Defines a message by its payload's type alone. */
export function defineMessage<Payload = unknown, Name extends string = string>(
  name: Name,
  options?: { schema?: undefined },
): MessageDefinition<AsJson<Payload>, Payload, Name>;
/** Defines a message by that type, with a schema that gives it. */
export function defineMessage<Payload = unknown, Name extends string = string>(
  name: Name,
  options?: { schema?: StandardSchemaV1<Payload> },
): MessageDefinition<Payload, Payload, Name>;
export function defineMessage(name: string, options?: object): MessageDefinition {
  return Object.freeze({
    name: checkName(name, 'A message name'),
    ...parseOptions(options, { schema: standardSchema }, 'defineMessage'),
  });
}

/** The checked definition of a {@link MessageRef}. */
export function messageDefinition(ref: unknown): MessageDefinition {
  const given = typeof ref === 'object' && ref !== null ? (ref as MessageDefinition) : undefined;
  return { name: checkName(given ? given.name : ref, 'A message name'), schema: given?.schema };
}
