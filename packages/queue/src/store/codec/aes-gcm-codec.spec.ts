import { randomBytes } from 'node:crypto';
import { inspect } from 'node:util';
import { aesGcmCodec } from './aes-gcm-codec.js';

const [older, newer] = [randomBytes(32), randomBytes(32)];

test('the first key encrypts, never the same way twice, and any key decrypts', () => {
  const before = aesGcmCodec([older.toString('hex')]);
  const after = aesGcmCodec([newer, older.toString('base64')]);
  expect(after.decode(before.encode('"é😀"'))).toBe('"é😀"');
  expect(after.encode('1')).not.toBe(after.encode('1'));
  expect(() => before.decode(after.encode('1'))).toThrow(/key with the id \w{8} is not among/);
});

test('a value that was changed or cut is refused', () => {
  const codec = aesGcmCodec([older]);
  const text = codec.encode('"a secret"');
  const changedAt = (at) => text.slice(0, at) + (text[at] === 'A' ? 'B' : 'A') + text.slice(at + 1);
  for (const bad of [changedAt(12), changedAt(30), changedAt(45), text.slice(0, 30)]) {
    expect(() => codec.decode(bad)).toThrow(/changed or cut/);
  }
  expect(() => codec.decode('other')).toThrow(/not written by aesGcmCodec/);
});

test('a bad key is refused, and no key is shown', () => {
  for (const bad of ['hunter2', undefined, randomBytes(16)]) {
    expect(() => aesGcmCodec([older, bad])).toThrow(/^The key at index 1 .* makes one\.$/);
  }
  expect(() => aesGcmCodec([])).toThrow(/one or more keys/);
  expect(inspect(aesGcmCodec([older]))).toBe('AesGcmCodec {}');
});
