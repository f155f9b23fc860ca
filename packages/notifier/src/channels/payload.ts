import {
  applySchema,
  type Charset,
  encodeJson,
  fitsIn,
  isStorable,
  PgQueueError,
} from '@pg-queue/common';
import { type CheckedChannel, MAX_KEY_BYTES } from './channel.js';

/** The largest payload, in bytes of UTF-8. */
export const MAX_NOTIFICATION_BYTES = 1024 * 1024;

function subjectOf(channel: CheckedChannel): string {
  return `The payload for channel "${channel.name}"`;
}

/** The text that travels for `payload`. The schema is not applied here. */
export function encodePayload(
  channel: CheckedChannel,
  payload: unknown,
  charset?: Charset,
): string {
  if (channel.isEncoded) return charset?.escape(payload as string) ?? (payload as string);
  const subject = subjectOf(channel);
  if (channel.json) {
    const json = encodeJson(payload, { subject, maxBytes: MAX_NOTIFICATION_BYTES });
    const escaped = charset?.escape(json) ?? json;
    // Escapes make it longer.
    if (escaped !== json) checkSize(escaped, subject);
    return escaped;
  }
  if (payload === undefined) return '';
  if (typeof payload !== 'string') {
    throw new PgQueueError(
      'INVALID_PAYLOAD',
      `${subject} must be a string. To send JSON, make the channel with defineChannel().`,
    );
  }
  checkSize(payload, subject);
  charset?.check(payload, subject, 'INVALID_PAYLOAD');
  if (!isStorable(payload)) {
    throw new PgQueueError(
      'INVALID_PAYLOAD',
      `${subject} holds NUL or half a surrogate pair, which Postgres text cannot carry. ` +
        'A channel made with defineChannel() carries both.',
    );
  }
  return payload;
}

function checkSize(text: string, subject: string): void {
  if (fitsIn(text, MAX_NOTIFICATION_BYTES)) return;
  throw new PgQueueError(
    'PAYLOAD_TOO_LARGE',
    `${subject} is over ${MAX_NOTIFICATION_BYTES} bytes. Send a key that says where the data is.`,
  );
}

/** The value in a JSON channel's text. It is a promise only for an async schema. */
export function decodePayload(channel: CheckedChannel, json: string): unknown {
  const value: unknown = JSON.parse(json);
  return channel.schema ? applySchema(channel.schema, value, subjectOf(channel)) : value;
}

// A keyed notification is this byte, the key as a JSON string, a line break and the payload. No
// JSON starts with the byte, so it cannot be taken for a message without a key.
const KEY_MARK = 2;

/** The most that a key adds to a notification. JSON spells a control character in six bytes. */
export const MAX_KEY_PREFIX_BYTES = 6 * MAX_KEY_BYTES + 4;

export function joinKey(key: string | undefined, payload: string): string {
  if (key === undefined) return payload;
  return `${String.fromCharCode(KEY_MARK)}${JSON.stringify(key)}\n${payload}`;
}

/** The key and the payload, if the text has a key. */
export function splitKey(text: string): [key: string, payload: string] | undefined {
  if (text.charCodeAt(0) !== KEY_MARK) return undefined;
  const end = text.indexOf('\n');
  try {
    const key: unknown = JSON.parse(text.slice(1, Math.max(end, 1)));
    return typeof key === 'string' ? [key, text.slice(end + 1)] : undefined;
  } catch {
    return undefined;
  }
}
