import fc from 'fast-check';
import { encodeJson, MAX_JSON_DEPTH, parseJson } from './json.js';

const encode = (value, maxBytes = 1_000_000) => encodeJson(value, { subject: 'It', maxBytes });
const nested = (depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth));
const failure = (code, text = '') =>
  expect.objectContaining({ code, message: expect.stringContaining(text) });

test('any JSON value is accepted at exactly its size, and refused one byte below', () => {
  const property = fc.property(fc.jsonValue({ stringUnit: 'binary' }), (value) => {
    const json = JSON.stringify(value);
    expect(encode(value, Buffer.byteLength(json))).toBe(json);
    expect(() => encode(value, Buffer.byteLength(json) - 1)).toThrow(failure('PAYLOAD_TOO_LARGE'));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('what has one plain JSON form is accepted', () => {
  class Point {
    x = 1;
  }
  const shared = Object.create(null);
  const value = [new Date(0), new Point(), { gone: undefined }, shared, shared, '\0\ud83d'];
  expect(encode(value)).toBe('["1970-01-01T00:00:00.000Z",{"x":1},{},{},{},"\\u0000\\ud83d"]');
});

test.each([
  [1n, 'a BigInt'],
  [NaN, 'NaN'],
  [-Infinity, '-Infinity'],
  [undefined, 'undefined'],
  [() => {}, 'a function'],
  [Symbol('s'), 'a symbol'],
  [new Map([[1, 2]]), 'an instance of Map'],
  [new Error('e'), 'an instance of Error'],
  [new Uint8Array(1), 'an instance of Uint8Array'],
  [Promise.resolve(), 'an instance of Promise'],
  [new Date(NaN), 'an invalid Date'],
])('%p is refused with its path', (bad, what) => {
  expect(() => encode({ list: [0, bad] })).toThrow(
    failure('INVALID_PAYLOAD', `"list.1" is ${what}`),
  );
});

test('a cycle is named as one, however heavy its members', () => {
  const order = { note: 'x'.repeat(100_000), lines: [] };
  order.lines.push({ order });
  expect(() => encode(order)).toThrow(
    failure('INVALID_PAYLOAD', '"lines.0.order" is a circular reference'),
  );
});

test('toJSON gets its key and is applied once, as JSON.stringify does it', () => {
  const self = { a: 1, toJSON: () => self };
  const value = { self, keyed: { toJSON: (key) => key.toUpperCase() }, hidden: { toJSON() {} } };
  expect(() => encode({ self })).toThrow(failure('INVALID_PAYLOAD', '"self.toJSON" is a function'));
  delete value.self;
  expect(encode(value)).toBe('{"keyed":"KEYED"}');
});

test('a toJSON or getter that throws gives our error', () => {
  const fail = () => {
    throw new Error('secret');
  };
  for (const bad of [
    { toJSON: fail },
    Object.defineProperty({}, 'b', { get: fail, enumerable: true }),
  ]) {
    expect(() => encode({ a: bad })).toThrow(failure('INVALID_PAYLOAD', '"a"'));
  }
});

test('depth is limited', () => {
  expect(encode(nested(MAX_JSON_DEPTH))).toHaveLength(2 * MAX_JSON_DEPTH);
  expect(() => encode(nested(MAX_JSON_DEPTH + 1))).toThrow(failure('INVALID_PAYLOAD', 'deeper'));
});

test('a small graph that would expand without end is refused', () => {
  let graph = [];
  for (let level = 0; level < 100; level++) graph = [graph, graph];
  expect(() => encode(graph)).toThrow(failure('PAYLOAD_TOO_LARGE'));
});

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

test('a number is found wherever it stands among shorter ones', () => {
  const short = fc.array(fc.maxSafeInteger(), { maxLength: 3 });
  fc.assert(
    fc.property(short, fc.nat(40), (before, spaces) => {
      const json = `[${[...before, `${' '.repeat(spaces)}9007199254740993`].join()}]`;
      expect(parseJson(json)).toEqual([...before, '9007199254740993']);
    }),
    { seed: 1 },
  );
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
