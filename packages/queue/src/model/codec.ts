import { isStorable, messageOf, PgQueueError, type Rule } from '@pg-queue/common';

/** Turns users' data into the text that is stored, and back. Both methods are synchronous. */
export interface Codec {
  encode(text: string): string;
  /** Throws if it cannot give back the text that was encoded. */
  decode(text: string): string;
}

/** An encoded value is stored as a JSON string that begins with this, as in is-encoded.sql. */
export const ENCODED = 'pg-queue:encoded:';

type Encoded = `${typeof ENCODED}${string}`;

export function isEncoded(value: unknown): value is Encoded {
  return typeof value === 'string' && value.startsWith(ENCODED);
}

/** Whether this is the JSON of an encoded value. */
export function isEncodedJson(json: unknown): json is `"${Encoded}` {
  return typeof json === 'string' && json[0] === '"' && json.startsWith(ENCODED, 1);
}

export function undecodable(
  subject: string,
  why = 'this process has no codec that can decode it.',
): PgQueueError {
  return new PgQueueError('DECODE_FAILED', `${subject} is encoded, and ${why}`);
}

const SAMPLE = '{"sample":"\u00e9\u{1f600}"}';

/** Tries the codec once, so that a broken one stores nothing. Its errors never quote it: it holds keys. */
export const codec: Rule<Codec> = (value, name) => {
  let problem = '';
  try {
    const given = value as Codec;
    const encoded: unknown = given.encode(SAMPLE);
    const isText = typeof encoded === 'string' && isStorable(encoded);
    if (isText && given.decode(encoded) === SAMPLE) return given;
  } catch (error) {
    problem = ` Trying it threw: ${messageOf(error)}`;
  }
  throw new PgQueueError(
    'INVALID_OPTION',
    `${name} must be { encode, decode }: two synchronous functions from text to text, of which the second undoes the first.${problem}`,
  );
};
