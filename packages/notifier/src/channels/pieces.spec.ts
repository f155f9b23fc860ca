import fc from 'fast-check';
import { MAX_KEY_PREFIX_BYTES } from './payload.js';
import { PieceJoiner, toPieces } from './pieces.js';

function join(notifications) {
  const seen = [];
  const joiner = new PieceJoiner((event) => seen.push(event.payload ?? `gap:${event.channel}`));
  for (const piece of notifications) joiner.add(...(Array.isArray(piece) ? piece : ['a', piece]));
  return seen;
}

test('any text is cut into distinct pieces that Postgres takes, and joined again', () => {
  const run = fc.tuple(fc.constantFrom('x', 'é', '€', '😀', '\ufeff'), fc.nat(9000));
  const start = fc.constantFrom('', '\x01', '\x01pgq:0123456789abcdef:1/1:');
  const property = fc.property(start, fc.array(run, { maxLength: 4 }), (head, runs) => {
    const text = head + runs.map(([character, count]) => character.repeat(count)).join('');
    const pieces = toPieces(text);
    expect(Math.max(...pieces.map((piece) => Buffer.byteLength(piece)))).toBeLessThan(8000);
    expect(new Set(pieces).size).toBe(pieces.length);
    expect(join(pieces)).toEqual([text]);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test('pieces out of step give a gap, and what follows still arrives', () => {
  const text = 'x'.repeat(10_000);
  const [one, two] = toPieces(text);
  expect(join([one, ['b', 'plain']])).toEqual(['gap:a', 'plain']);
  expect(join([two, ...toPieces(text)])).toEqual(['gap:a', text]);
  expect(join([one, ['b', two]])).toEqual(['gap:a', 'gap:b']);
});

test('pieces that add up to more than the limit are not joined', () => {
  const seen = join(toPieces('x'.repeat(1024 * 1024 + MAX_KEY_PREFIX_BYTES + 1)));
  expect(seen).toEqual(['gap:a']);
});
