import { invalidOption, type Rule } from './parse-options.js';

/** The rule for a `signal` option. */
export const abortSignal: Rule<AbortSignal> = (value, name) => {
  if (!(value instanceof AbortSignal)) throw invalidOption(name, 'an AbortSignal', value);
  return value;
};
