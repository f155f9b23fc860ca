import fc from 'fast-check';
import { parseJson } from './parse-json.js';

test.each([
  ['9007199254740993', '9007199254740993'],
  ['[-9007199254740993]', ['-9007199254740993']],
  ['{"id": 12345678901234567890123, "n": 1}', { id: '12345678901234567890123', n: 1 }],
  ['[12345678901234567.89]', ['12345678901234567.89']],
  ['[9007199254740991,0.33333333333333333333]', [9007199254740991, 1 / 3]],
  ['["a\\" 9007199254740993", 9007199254740993]', ['a" 9007199254740993', '9007199254740993']],
  ['["\\\\",9007199254740993]', ['\\', '9007199254740993']],
])('%s keeps its digits', (json, expected) => {
  expect(parseJson(json)).toEqual(expected);
});

test('what JavaScript wrote comes back unchanged', () => {
  const large = fc.bigInt(-(10n ** 25n), 10n ** 25n).map(Number);
  fc.assert(
    fc.property(fc.tuple(large, fc.jsonValue(), large), (value) => {
      const json = JSON.stringify(value);
      expect(parseJson(json)).toEqual(JSON.parse(json));
    }),
    { seed: 1 },
  );
});

test('text that is not JSON is still refused', () => {
  expect(() => parseJson('[09007199254740993, 9007199254740993]')).toThrow();
});
