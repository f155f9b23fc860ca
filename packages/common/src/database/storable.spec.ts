import { storable } from './storable.js';

test('storable replaces NUL and lone surrogates, and keeps whole pairs', () => {
  expect(storable('a\0😀\ud83d \ude00')).toBe('a\ufffd😀\ufffd \ufffd');
});
