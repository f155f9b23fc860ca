import { runInNewContext } from 'node:vm';
import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { decodeRichJson, encodeRichJson } from './rich-json.js';

const encode = (value: unknown) => encodeRichJson(value, { subject: 'It', maxBytes: 1_000_000 });
const roundTrip = (value: unknown) => decodeRichJson(encode(value));

const key = fc.oneof(
  fc.string().filter((text) => text !== '__proto__'),
  fc.constantFrom('', "''", '.', '~0', '~1', '$', '$types', 'value', 'toJSON', 'then', 'prototype'),
);
const { value: anyValue } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(
      fc.constantFrom(null, undefined, true, 0, '#', ''),
      fc.integer(),
      fc.string({ unit: 'binary' }),
      fc.bigInt(),
      fc.date({ noInvalidDate: true }),
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    ),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.array(fc.tuple(key, tie('value')), { maxLength: 4 }).map(Object.fromEntries),
    fc.array(fc.tuple(tie('value'), tie('value')), { maxLength: 3 }).map((all) => new Map(all)),
    fc.array(tie('value'), { maxLength: 3 }).map((all) => new Set(all)),
  ),
}));

it('gives back any value made of the kinds that it keeps', () => {
  fc.assert(
    fc.property(anyValue, (value) => expect(roundTrip(value)).toStrictEqual(value)),
    { seed: 1, numRuns: 2000 },
  );
});

it('writes plain JSON as itself, and other values so that they can be read', () => {
  const plain = '{"a":[1,null,"x"],"__proto__":{"b":1}}';
  expect(encode(JSON.parse(plain))).toBe(plain);
  expect(encode({ at: new Date(0) })).toBe(
    '{"$types":{"value.at":"Date"},"value":{"at":"1970-01-01T00:00:00.000Z"}}',
  );
});

it('does not take plain data for its own notes', () => {
  for (const value of [JSON.parse(encode(1n)), { constructor: 1n, toString: 'x' }]) {
    expect(roundTrip(value)).toEqual(value);
  }
});

it('keeps what is inside an instance, asks toJSON, and knows the kinds of another realm', () => {
  class Order {
    at = new Date(5);
    price = { toJSON: () => ({ cents: 5n }) };
    url = new URL('https://example.com/');
    tags = runInNewContext('new Set([new Date(7)])') as unknown;
  }
  expect(roundTrip(new Order())).toStrictEqual({
    at: new Date(5),
    price: { cents: 5n },
    url: 'https://example.com/',
    tags: new Set([new Date(7)]),
  });
  expect((roundTrip(new Date(NaN)) as Date).getTime()).toBeNaN();
});

it('refuses what it would change, and says where', () => {
  const loop = new Map<string, unknown>();
  loop.set('self', loop);
  expect(() => encode({ a: new Set([() => 1]) })).toThrow('"a.0" is a function');
  expect(() => encode({ a: new Float32Array(1) })).toThrow('"a" is an instance of Float32Array');
  expect(() => encode([NaN])).toThrow('"0" is NaN');
  expect(() => encode(loop)).toThrow('nested deeper');
  expect(() => encode([1n, JSON.parse('{"__proto__":1}')])).toThrow('"__proto__"');
  expect(() => encode(Buffer.alloc(800_000))).toThrow('larger than the limit');
});
