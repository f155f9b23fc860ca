import type { StandardSchemaV1 } from '@pg-queue/common';
import { parseOptions, refuseExtra, standardSchema, text } from '@pg-queue/common';

/** A channel that carries JSON. Make one with {@link defineChannel}. */
export interface Channel<Payload = unknown, Input = Payload> {
  readonly name: string;
  readonly schema?: StandardSchemaV1;
  /** Holds the types for the compiler. It is never set. */
  readonly '~payload'?: { readonly output: Payload; readonly input: Input };
}

/** A name, for a channel that carries text, or a definition, for one that carries JSON. */
export type ChannelRef = string | Channel;

/** What the subscribers of a channel receive. */
export type ChannelPayload<C> = C extends Channel<infer Payload, unknown> ? Payload : string;

/** What `notify` takes for a channel. */
export type ChannelInput<C> = C extends Channel<unknown, infer Input> ? Input : string;

/** A channel of either kind, checked. */
export interface CheckedChannel {
  readonly name: string;
  readonly json: boolean;
  readonly schema?: StandardSchemaV1;
}

const BRAND = Symbol.for('nestjs-pg-queue.channel');

// LISTEN silently cuts a longer name, and would then miss what pg_notify sends.
export const channelName = text(63, 'INVALID_NAME');

/** Defines a channel that carries JSON. The schema is checked on sending and on receiving. */
export function defineChannel<Schema extends StandardSchemaV1>(
  name: string,
  options: { schema: Schema },
): Channel<StandardSchemaV1.InferOutput<Schema>, StandardSchemaV1.InferInput<Schema>>;
/** Defines a channel that carries JSON of the given type. */
export function defineChannel<Payload = unknown>(
  name: string,
  options?: { schema?: StandardSchemaV1<unknown, Payload> },
): Channel<Payload>;
export function defineChannel(
  name: string,
  options?: { schema?: StandardSchemaV1 },
  ...extra: []
): Channel {
  refuseExtra(extra, 'defineChannel', 'a name and one object of options');
  const { schema } = parseOptions(options, { schema: standardSchema }, 'defineChannel options');
  return Object.freeze({ [BRAND]: true, name: channelName(name, 'The channel name'), schema });
}

/** Throws `INVALID_NAME` unless `channel` is a usable name or a definition. */
export function checkChannel(channel: unknown, subject = 'The channel'): CheckedChannel {
  if (typeof channel === 'object' && channel !== null && BRAND in channel) {
    const { name, schema } = channel as unknown as Channel;
    return { name, json: true, schema };
  }
  return { name: channelName(channel, subject), json: false };
}
