import { filter, map, type OperatorFunction, pipe } from 'rxjs';
import {
  type Charset,
  type Duration,
  duration,
  parseOptions,
  PgQueueError,
  refuseExtra,
  standardSchema,
  type StandardSchemaV1,
  text,
} from '@pg-queue/common';

/** A channel that carries JSON. Make one with {@link defineChannel}. */
export interface Channel<Payload = unknown, Input = Payload> {
  readonly name: string;
  readonly schema?: StandardSchemaV1;
  /** Set in a channel that `for` gave. */
  readonly key?: string;
  /** A channel of its own for one order or one user. All keys share this channel's `LISTEN`. */
  for(key: string | number): this;
  /** Holds the types for the compiler. It is never set. */
  readonly '~payload'?: { readonly output: Payload; readonly input: Input };
}

/** A channel whose messages are kept, so that a subscriber can resume after an id. */
export interface StoredChannel<Payload = unknown, Input = Payload> extends Channel<Payload, Input> {
  /** For how many milliseconds. */
  readonly keepFor: number;
}

/** A name, for a channel that carries text, or a definition, for one that carries JSON. */
export type ChannelRef = string | Channel;

/** What the subscribers of a channel receive. */
export type ChannelPayload<C> = C extends Channel<infer Payload, unknown> ? Payload : string;

/** What `notify` takes for a channel. */
export type ChannelInput<C> = C extends Channel<unknown, infer Input> ? Input : string;

/** A channel's events. Those of a stored one always have an id. */
export type EventOf<C> = C extends { keepFor: number }
  ? ChannelEvent<ChannelPayload<C>> & { readonly id: string }
  : ChannelEvent<ChannelPayload<C>>;

/** A channel of any kind, checked. */
export interface CheckedChannel {
  readonly name: string;
  readonly json: boolean;
  readonly schema?: StandardSchemaV1;
  readonly key?: string;
  readonly keepFor?: number;
  /** Its sender passes JSON text that it has already encoded and bounded. */
  readonly isEncoded?: boolean;
}

type Definition = Omit<CheckedChannel, 'json'>;

const BRAND = Symbol.for('nestjs-pg-queue.channel');
const RULES = { schema: standardSchema, keepFor: duration(1) };

export const MAX_KEY_BYTES = 500;

// LISTEN silently cuts a longer name, and would then miss what pg_notify sends.
export const channelName = text(63, 'INVALID_NAME');
const channelKey = text(MAX_KEY_BYTES, 'INVALID_NAME');

/** Defines a stored channel that carries JSON. The schema is checked on sending and on receiving. */
export function defineChannel<Schema extends StandardSchemaV1>(
  name: string,
  options: { schema: Schema; keepFor: Duration },
): StoredChannel<StandardSchemaV1.InferOutput<Schema>, StandardSchemaV1.InferInput<Schema>>;
/** Defines a stored channel that carries JSON of the given type. */
export function defineChannel<Payload = unknown>(
  name: string,
  options: { schema?: StandardSchemaV1<unknown, Payload>; keepFor: Duration },
): StoredChannel<Payload>;
/** Defines a channel that carries JSON. The schema is checked on sending and on receiving. */
export function defineChannel<Schema extends StandardSchemaV1>(
  name: string,
  options: { schema: Schema; keepFor?: Duration },
): Channel<StandardSchemaV1.InferOutput<Schema>, StandardSchemaV1.InferInput<Schema>>;
/** Defines a channel that carries JSON of the given type. */
export function defineChannel<Payload = unknown>(
  name: string,
  options?: { schema?: StandardSchemaV1<unknown, Payload>; keepFor?: Duration },
): Channel<Payload>;
export function defineChannel(name: string, options?: object, ...extra: []): Channel {
  refuseExtra(extra, 'defineChannel', 'a name and one object of options');
  const parsed = parseOptions(options, RULES, 'defineChannel options');
  return create({ name: channelName(name, 'The channel name'), ...parsed });
}

/** A stored channel for an adapter, which sends JSON text without line breaks and receives its value. */
export function defineEncodedChannel<Payload>(
  name: string,
  keepFor: number,
): StoredChannel<Payload, string> {
  return create({ name, keepFor, isEncoded: true }) as StoredChannel<Payload, string>;
}

function create(definition: Definition): Channel {
  return Object.freeze({ [BRAND]: true, ...definition, for: withKey });
}

function withKey(this: Channel, key: string | number, ...extra: []): Channel {
  refuseExtra(extra, "A channel's for", 'only a key');
  if (this.key !== undefined) {
    throw new PgQueueError(
      'INVALID_NAME',
      `Channel "${this.name}" already has a key. Join the parts into one key.`,
    );
  }
  const given = Number.isSafeInteger(key) ? String(key) : key;
  return create({ ...this, key: channelKey(given, `The key of channel "${this.name}"`) });
}

/** Throws `INVALID_NAME` unless `channel` is a usable name or a definition. */
export function checkChannel(channel: unknown, subject = 'The channel'): CheckedChannel {
  if (typeof channel === 'object' && channel !== null && BRAND in channel) {
    const { name, schema, key, keepFor, isEncoded } = channel as unknown as Definition;
    return { name, json: true, schema, key, keepFor, isEncoded };
  }
  return { name: channelName(channel, subject), json: false };
}

export function isStored(channel: CheckedChannel): boolean {
  return channel.keepFor !== undefined;
}

/** Throws unless the database's encoding can hold the channel's name and key. */
export function checkEncoding({ name, key }: CheckedChannel, charset?: Charset): void {
  charset?.check(name, 'The channel name', 'INVALID_NAME');
  charset?.check(key, "The channel's key", 'INVALID_NAME');
}

/** One notification. */
export interface ChannelMessage<Payload = string> {
  readonly type: 'message';
  readonly channel: string;
  readonly payload: Payload;
  /** On a stored channel: pass it as `after` to resume. */
  readonly id?: string;
}

/**
 * Why notifications may have been missed: the connection was lost, it is back, the subscriber fell
 * too far behind, or a payload could not be read. On a stored channel, messages have expired, or
 * the database has lost commits.
 */
export type GapReason =
  'disconnected' | 'reconnected' | 'overflow' | 'invalid' | 'expired' | 'lost';

/** Says that notifications may have been missed. Drop or reload whatever depends on them. */
export interface ChannelGap {
  readonly type: 'gap';
  readonly channel: string;
  readonly reason: GapReason;
  /** On a stored channel: pass it as `after` to resume behind the gap. */
  readonly id?: string;
}

/** What a subscriber receives. */
export type ChannelEvent<Payload = string> = ChannelMessage<Payload> | ChannelGap;

export function gap(channel: string, reason: GapReason, id?: string): ChannelGap {
  return id === undefined ? { type: 'gap', channel, reason } : { type: 'gap', channel, reason, id };
}

/** An RxJS operator that keeps the messages' payloads and drops the gaps. */
export function payloads<Payload>(): OperatorFunction<ChannelEvent<Payload>, Payload> {
  return pipe(
    filter((event): event is ChannelMessage<Payload> => event.type === 'message'),
    map((event) => event.payload),
  );
}
