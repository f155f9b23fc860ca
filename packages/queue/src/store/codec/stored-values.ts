import { messageOf, parseJson, PgQueueError } from '@pg-queue/common';
import {
  type Codec,
  ENCODED,
  encodedTextOf,
  isEncoded,
  isEncodedJson,
  toEncodedJson,
  undecodable,
} from '../../model/codec.js';

/** Members that are never encoded. Text in one that only looks so must not be decoded for its author. */
const READABLE = new Set(['meta', 'tags', 'key', 'group', 'orderingKey']);

/** Members that hold a user's value. Text in it is its author's own, whatever it looks like. */
const VALUES = new Set(['payload', 'result', 'progress']);

/** Encodes and decodes single values. What the codec sees is always a value's JSON. */
export class StoredValues {
  constructor(private readonly codec?: Codec) {}

  get hasCodec(): boolean {
    return this.codec !== undefined;
  }

  /** The string that is stored in place of the value with this JSON. It needs a codec. */
  encode(json: string): string {
    try {
      const text: unknown = this.codec?.encode(json);
      if (typeof text !== 'string') throw new TypeError('It gave no text.');
      return ENCODED + text;
    } catch (cause) {
      const message = `The codec could not encode a value: ${messageOf(cause)}`;
      throw new PgQueueError('ENCODE_FAILED', message, { cause });
    }
  }

  /** The same, from JSON to JSON. */
  encodeJson(json: string): string {
    return toEncodedJson(this.encode(json));
  }

  /** The value that an encoded one stands for. `subject` names it in the error. */
  decode(stored: string, subject: string): unknown {
    return this.read(stored, subject).value;
  }

  /** The same, from JSON to JSON. */
  decodeJson(json: string, subject: string): string {
    return this.read(JSON.parse(json) as string, subject).json;
  }

  /**
   * Decodes, in place, what is encoded in something from `parseStored`: values, their JSON, and errors.
   * With a `subject` it throws at a value that cannot be decoded. Without, that one becomes its encoded
   * text, since a reply may serve many jobs.
   */
  decodeWithin<Read>(read: Read, subject?: string): Read {
    return this.decoded(read, false, subject) as Read;
  }

  private decoded(read: unknown, isValue: boolean, subject?: string): unknown {
    if (typeof read === 'object' && read !== null) {
      const holder = read as Record<string, unknown>;
      // The database builds the payload for an @OnJobDead method from the dead job's stored values.
      const isReport = typeof holder.queue === 'string' && holder.queue.startsWith('dead:');
      for (const key of Object.keys(holder)) {
        if (READABLE.has(key)) continue;
        const holdsValue = isValue || (VALUES.has(key) && !(isReport && key === 'payload'));
        holder[key] = this.decoded(holder[key], holdsValue, subject);
      }
      return read;
    }
    const encoded = encodedTextOf(read);
    if (encoded && subject) return this.decode(encoded, subject);
    try {
      if (encoded) return this.decode(encoded, '');
      if (isValue) return read;
      if (isEncoded(read)) return this.decode(read, '');
      if (isEncodedJson(read)) return this.decodeJson(read, '');
    } catch {
      // It stays encoded, and whatever would give it to a handler refuses it.
    }
    return encoded ?? read;
  }

  private read(stored: string, subject: string): { json: string; value: unknown } {
    if (!this.codec) throw undecodable(subject, 'this process has no codec.');
    let json: string;
    try {
      json = this.codec.decode(stored.slice(ENCODED.length));
    } catch (error) {
      throw undecodable(subject, `the codec could not decode it: ${messageOf(error)}`);
    }
    try {
      return { json, value: parseJson(json) };
    } catch {
      // The parser's own message would quote the text.
      throw undecodable(subject, 'what the codec made of it is not JSON.');
    }
  }
}
