import { duration, MAX_TIMER_MS } from './duration.js';

test.each([
  [0, 0],
  [1.2, 2],
  ['250', 250],
  ['30s', 30_000],
  ['1.1s', 1100],
  ['1.1h', 3_960_000],
  ['2 minutes', 120_000],
  ['7d', 604_800_000],
])('%p is %p ms', (given, ms) => {
  expect(duration()(given, 'delay')).toBe(ms);
});

test.each([
  -1,
  '-1s',
  NaN,
  Infinity,
  '',
  'soon',
  '1h30m',
  '101y',
  '1'.repeat(200),
  null,
  true,
  {},
  5n,
])('%p is refused by name', (given) => {
  const error = { code: 'INVALID_OPTION', message: expect.stringMatching(/^delay must be/) };
  expect(() => duration()(given, 'delay')).toThrow(expect.objectContaining(error));
});

test('the bounds are inclusive and shown', () => {
  const rule = duration(1000, 60_000);
  expect([rule('1s', 'lease'), rule('1m', 'lease')]).toEqual([1000, 60_000]);
  expect(() => rule(999, 'lease')).toThrow('from 1s to 1m, but got 999');
});

test('a bound is not rounded to a value that is refused', () => {
  expect(() => duration(0, MAX_TIMER_MS)('25d', 'timeout')).toThrow('to 2147483647ms, but got');
});
