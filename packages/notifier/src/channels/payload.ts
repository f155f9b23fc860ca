import {
  applySchema,
  type Charset,
  encodeJson,
  fitsIn,
  isStorable,
  PgQueueError,
} from '@pg-queue/common';
import type { CheckedChannel } from './channel.js';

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
