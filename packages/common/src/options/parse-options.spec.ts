import { parseOptions, shape } from './parse-options.js';
import { flag, integer, oneOf, text } from './rules.js';

const RULES = {
  concurrency: integer(1, 10),
  migrate: flag,
  backoff: shape({ type: oneOf(['fixed', 'linear']), key: text(4) }, ['type']),
};
const parse = (options) => parseOptions(options, RULES, 'options');

test('set options are parsed, and unset ones left out', () => {
  expect(parse(undefined)).toEqual({});
  const set = { migrate: false, backoff: { type: 'fixed', key: '😀' } };
  expect(parse({ ...set, concurrency: undefined })).toStrictEqual(set);
});

test.each([
  [null, 'options must be an object, but got null'],
  [[], 'options must be an object, but got an array'],
  [{ concurency: 1 }, 'no option "concurency". Did you mean "concurrency"?'],
  [{ MIGRATE: true }, 'Did you mean "migrate"?'],
  [{ colour: 1 }, 'Expected one of: concurrency, migrate, backoff.'],
  [{ toString: 1 }, 'no option "toString"'],
  [JSON.parse('{"__proto__":1}'), 'no option "__proto__"'],
  [{ concurrency: 1.5 }, 'options.concurrency must be a whole number from 1 to 10, but got 1.5'],
  [{ concurrency: 11 }, 'but got 11'],
  [{ concurrency: '5' }, 'but got "5"'],
  [{ concurrency: 5n }, 'but got 5n'],
  [{ migrate: 'false' }, 'true or false'],
  [{ backoff: {} }, 'options.backoff.type must be set'],
  [{ backoff: { type: 'other' } }, `one of 'fixed', 'linear'`],
  [{ backoff: { type: 'fixed', key: '' } }, 'options.backoff.key must be text of 1 to 4 bytes'],
  [{ backoff: { type: 'fixed', key: 'ééé' } }, '1 to 4 bytes'],
  [{ backoff: { type: 'fixed', key: '\0' } }, 'without NUL'],
])('%p is refused', (options, message) => {
  const error = { code: 'INVALID_OPTION', message: expect.stringContaining(message) };
  expect(() => parse(options)).toThrow(expect.objectContaining(error));
});

test.each([[{ password: 'hunter2' }], ['postgres://app:hunter2@db/shop'], ['hunter2'.repeat(10)]])(
  'an error does not show the secret in %p',
  (value) => {
    const error = { code: 'INVALID_OPTION', message: expect.not.stringContaining('hunter2') };
    expect(() => parse({ migrate: value })).toThrow(expect.objectContaining(error));
    if (value.length) expect(() => parse(value)).toThrow(expect.objectContaining(error));
  },
);
