import { randomUUID } from 'node:crypto';
import { isStorable, messageOf, parseJson, PgQueueError, type Rule } from '@pg-queue/common';

/** Turns users' data into the text that is stored, and back. Both methods are synchronous. */
export interface Codec {
  encode(text: string): string;
  /** Throws if it cannot give back the text that was encoded. */
  decode(text: string): string;
}

/** Encoded text begins with this, as in is_encoded. Only an error's members are stored as bare text. */
export const ENCODED = 'pg-queue:encoded:\x1f';

/**
 * How the JSON of an encoded value begins. Users' text may be anything, but no serializer escapes a
 * "p", and Postgres keeps `json` as it is written. So this spelling is what marks the value.
 */
const ENCODED_JSON = '"\\u0070g-queue:encoded:\\u001f';

/** Parsing loses the spelling, so `parseStored` puts this in its place. No user's text can know it. */
const PARSED = `${randomUUID()}:`;

/** Whether an error's text is encoded. For a value that is only shown, whether it looks so. */
export function isEncoded(text: unknown): text is `${typeof ENCODED}${string}` {
  return typeof text === 'string' && text.startsWith(ENCODED);
}

/** The JSON under which encoded text is stored as a value. */
export function toEncodedJson(encoded: string): string {
  return ENCODED_JSON + JSON.stringify(encoded.slice(ENCODED.length)).slice(1);
}

/** Whether this is the JSON of an encoded value. */
export function isEncodedJson(json: unknown): json is `${typeof ENCODED_JSON}${string}` {
  return typeof json === 'string' && json.startsWith(ENCODED_JSON);
}

/** Whether JSON may hold something encoded, in any form and at any depth. */
export function mayHoldEncoded(json: string): boolean {
  return json.includes('g-queue:encoded:');
}

/** Parses stored JSON so that `encodedTextOf` can tell the encoded values in it. */
export function parseStored(json: string): unknown {
  // The search is quickest for a backslash, which is rare.
  const hasEncoded = json.includes('\\u0070');
  return parseJson(hasEncoded ? json.replaceAll(ENCODED_JSON, `"${PARSED}`) : json);
}

/** For an encoded value from `parseStored`, its encoded text. */
export function encodedTextOf(parsed: unknown): string | undefined {
  if (typeof parsed !== 'string' || !parsed.startsWith(PARSED)) return undefined;
  return ENCODED + parsed.slice(PARSED.length);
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
