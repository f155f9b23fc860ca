import {
  applySchema,
  encodeJson,
  fitsIn,
  isStorable,
  PgQueueError,
} from '../../../common/src/index.js';
import type { CheckedChannel } from './channel.js';

/** The largest payload, in bytes of UTF-8. */
export const MAX_NOTIFICATION_BYTES = 1024 * 1024;

function subjectOf(channel: CheckedChannel): string {
  return `The payload for channel "${channel.name}"`;
}

/** The text that travels for `payload`. The schema is not applied here. */
export function encodePayload(channel: CheckedChannel, payload: unknown): string {
  const subject = subjectOf(channel);
  if (channel.json) return encodeJson(payload, { subject, maxBytes: MAX_NOTIFICATION_BYTES });
  if (payload === undefined) return '';
  if (typeof payload !== 'string') {
    throw new PgQueueError(
      'INVALID_PAYLOAD',
      `${subject} must be a string. To send JSON, make the channel with defineChannel().`,
    );
  }
  if (!fitsIn(payload, MAX_NOTIFICATION_BYTES)) {
    throw new PgQueueError(
      'PAYLOAD_TOO_LARGE',
      `${subject} is over ${MAX_NOTIFICATION_BYTES} bytes. Send a key that says where the data is.`,
    );
  }
  if (!isStorable(payload)) {
    throw new PgQueueError(
      'INVALID_PAYLOAD',
      `${subject} holds NUL or half a surrogate pair, which Postgres text cannot carry. ` +
        'A channel made with defineChannel() carries both.',
    );
  }
  return payload;
}

/** The value in a JSON channel's text. It is a promise only for an async schema. */
export function decodePayload(channel: CheckedChannel, json: string): unknown {
  const value: unknown = JSON.parse(json);
  return channel.schema ? applySchema(channel.schema, value, subjectOf(channel)) : value;
}
