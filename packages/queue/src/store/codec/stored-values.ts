import { messageOf, parseJson, PgQueueError } from '@pg-queue/common';
import { type Codec, ENCODED, isEncoded, isEncodedJson, undecodable } from '../../model/codec.js';

/** Members that are never encoded. Text in one that only looks so must not be decoded for its author. */
const READABLE = new Set(['meta', 'tags', 'key', 'group', 'orderingKey']);

/** Members that are encoded whole or not at all, so what is inside a plain one is its author's own. */
const WHOLE = new Set(['payload', 'result', 'progress']);

function mayHoldEncoded(holder: Record<string, unknown>, key: string): boolean {
  if (READABLE.has(key)) return false;
  if (!WHOLE.has(key) || typeof holder[key] !== 'object') return true;
  // The database builds the payload for an @OnJobDead method from the dead job's stored values.
  return key === 'payload' && String(holder.queue).startsWith('dead:');
}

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

  /** The value that an encoded one stands for. `subject` names it in the error. */
  decode(stored: string, subject: string): unknown {
    return this.read(stored, subject).value;
  }

  /** The same, from JSON to JSON. */
  decodeJson(json: string, subject: string): string {
    const plain = this.read(JSON.parse(json) as string, subject).json;
    // A user's text may begin with the mark. With its "p" escaped, it parses alike and is not mistaken.
    return isEncodedJson(plain) ? `"\\u0070${plain.slice(2)}` : plain;
  }

  /**
   * Decodes, in place, each encoded value in something that was read, and each one's JSON. With a
   * `subject` it throws at one that cannot be decoded. Without, that one stays as it is, since a reply
   * may serve many jobs.
   */
  decodeWithin<Read>(read: Read, subject?: string): Read {
    if (typeof read === 'object' && read !== null) {
      for (const key of Object.keys(read) as (keyof Read & string)[]) {
        if (mayHoldEncoded(read as Record<string, unknown>, key))
          read[key] = this.decodeWithin(read[key], subject);
      }
      return read;
    }
    try {
      if (isEncoded(read)) return this.decode(read, subject ?? '') as Read;
      if (isEncodedJson(read)) return this.decodeJson(read, subject ?? '') as Read;
    } catch (error) {
      if (subject) throw error;
    }
    return read;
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
