import { fitsIn, isStorable } from '../database/storable.js';
import { PgQueueError } from '../error.js';
import { invalidOption, type Rule } from './parse-options.js';

export function integer(min: number, max: number): Rule<number> {
  return (value, name) => {
    if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) {
      return value;
    }
    throw invalidOption(name, `a whole number from ${min} to ${max}`, value);
  };
}

export function oneOf<const Word extends string>(words: readonly Word[]): Rule<Word> {
  return (value, name) => {
    if (words.includes(value as Word)) return value as Word;
    throw invalidOption(name, `one of ${words.map((word) => `'${word}'`).join(', ')}`, value);
  };
}

export const flag: Rule<boolean> = (value, name) => {
  if (typeof value !== 'boolean') throw invalidOption(name, 'true or false', value);
  return value;
};

export function callback<Fn extends (...args: never[]) => unknown>(): Rule<Fn> {
  return (value, name) => {
    if (typeof value !== 'function') throw invalidOption(name, 'a function', value);
    return value as Fn;
  };
}

/** A list whose every item passes `rule`. `what` names the items in an error. */
export function list<Item>(what: string, rule: Rule<Item>, most = Infinity): Rule<Item[]> {
  return (value, name) => {
    if (Array.isArray(value) && value.length <= most)
      return Array.from(value, (one) => rule(one, name));
    throw invalidOption(
      name,
      `a list of ${most < Infinity ? `at most ${most} ` : ''}${what}`,
      value,
    );
  };
}

/** For an option that the code which uses it checks. */
export const unchecked: Rule<unknown> = (value) => value;

/** Non-empty text that Postgres stores unchanged. */
export function text(maxBytes: number, code: 'INVALID_OPTION' | 'INVALID_NAME' = 'INVALID_OPTION') {
  return (value: unknown, name: string): string => {
    if (typeof value === 'string' && value !== '' && fitsIn(value, maxBytes)) {
      if (isStorable(value)) return value;
    }
    const expected = `text of 1 to ${maxBytes} bytes, without NUL or half a surrogate pair`;
    throw new PgQueueError(code, invalidOption(name, expected, value).message);
  };
}

/** The rule for a `signal` option. */
export const abortSignal: Rule<AbortSignal> = (value, name) => {
  if (!(value instanceof AbortSignal)) throw invalidOption(name, 'an AbortSignal', value);
  return value;
};
