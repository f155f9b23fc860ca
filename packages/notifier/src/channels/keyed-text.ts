import { MAX_KEY_BYTES } from './channel.js';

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
