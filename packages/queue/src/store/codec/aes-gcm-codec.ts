import {
  createCipheriv,
  createDecipheriv,
  createHmac,
  createSecretKey,
  type KeyObject,
  randomBytes,
} from 'node:crypto';
import { PgQueueError } from '@pg-queue/common';
import type { Codec } from '../../model/codec.js';

const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const TAG_OPTIONS = { authTagLength: TAG_BYTES };
/** Random nonces are safe for 2^32 values under one key, which a busy queue would pass. */
const VALUES_PER_SALT = 2 ** 24;
const DERIVED_KEYS_KEPT = 1000;

/**
 * A codec that encrypts with AES-256-GCM. The first key encrypts, and all of them decrypt. A key is
 * 32 random bytes, as they are or in base64 or hex.
 */
export function aesGcmCodec(keys: readonly (string | Uint8Array)[]): Codec {
  if (!Array.isArray(keys) || keys.length === 0) {
    throw new PgQueueError('INVALID_OPTION', 'aesGcmCodec takes a list of one or more keys.');
  }
  return new AesGcmCodec(Array.from(keys, secretKey));
}

/**
 * A value is `<key id>.<salt>.<nonce, ciphertext and tag>`. The first two parts are its header, and
 * it is encrypted under the HMAC of that header.
 */
class AesGcmCodec implements Codec {
  // Truly private, so that logging the module's options does not print them.
  readonly #keys: Map<string, KeyObject>;
  readonly #derived = new Map<string, KeyObject>();
  #header = '';
  #valuesLeft = 0;

  constructor(keys: KeyObject[]) {
    this.#keys = new Map(keys.map((key) => [hmac(key, 'id').toString('hex', 0, 4), key]));
  }

  encode(text: string): string {
    if (this.#valuesLeft-- === 0) {
      const [id] = this.#keys.keys();
      this.#header = `${id}.${randomBytes(12).toString('base64url')}`;
      this.#valuesLeft = VALUES_PER_SALT;
    }
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#keyFor(this.#header), nonce, TAG_OPTIONS);
    const parts = [nonce, cipher.update(text, 'utf8'), cipher.final(), cipher.getAuthTag()];
    return `${this.#header}.${Buffer.concat(parts).toString('base64url')}`;
  }

  decode(text: string): string {
    const end = text.lastIndexOf('.');
    const key = this.#keyFor(text.slice(0, end));
    const bytes = Buffer.from(text.slice(end + 1), 'base64url');
    try {
      const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES), TAG_OPTIONS);
      decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
      const plain = decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES));
      decipher.final();
      return plain.toString();
    } catch {
      throw new Error('The value was changed or cut short after it was encrypted.');
    }
  }

  #keyFor(header: string): KeyObject {
    let derived = this.#derived.get(header);
    if (derived) return derived;
    const id = /^([\da-f]{8})\.[\w-]{16}$/.exec(header)?.[1];
    if (!id) throw new Error('The value was not written by aesGcmCodec.');
    const key = this.#keys.get(id);
    if (!key) throw new Error(`The key with the id ${id} is not among those of aesGcmCodec.`);
    if (this.#derived.size >= DERIVED_KEYS_KEPT) this.#derived.clear();
    derived = createSecretKey(hmac(key, header));
    // A slice would keep the whole value that it came from in memory.
    this.#derived.set(Buffer.from(header).toString(), derived);
    return derived;
  }
}

function hmac(key: KeyObject, text: string): Buffer {
  return createHmac('sha256', key).update(text).digest();
}

function secretKey(given: unknown, index: number): KeyObject {
  const text = typeof given === 'string' ? given.trim() : '';
  let bytes = ArrayBuffer.isView(given) ? (given as Uint8Array) : undefined;
  if (/^[\da-f]{64}$/i.test(text)) bytes = Buffer.from(text, 'hex');
  else if (/^[\w+/-]{43}=?$/.test(text)) bytes = Buffer.from(text, 'base64');
  if (bytes?.byteLength === KEY_BYTES) return createSecretKey(bytes);
  throw new PgQueueError(
    'INVALID_OPTION',
    `The key at index ${index} of aesGcmCodec must be ${KEY_BYTES} bytes, as they are or in base64 or hex. "openssl rand -base64 32" makes one.`,
  );
}
