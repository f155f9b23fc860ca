import { closest, distance } from 'fastest-levenshtein';
import { PgQueueError } from '../error.js';

/** Checks one option and returns it in the form the code works with. `name` is for the error. */
export type Rule<T> = (value: unknown, name: string) => T;

/** What {@link parseOptions} returns for a set of rules. */
export type Parsed<Rules> = {
  [Key in keyof Rules]?: Rules[Key] extends Rule<infer T> ? T : never;
};

const SHOWN_CHARACTERS = 60;

/** Objects and URLs are only named, since they may hold credentials or payloads. */
function show(value: unknown): string {
  if (typeof value === 'string') {
    if (value.includes('://')) return 'a URL';
    return value.length > SHOWN_CHARACTERS
      ? `a string of ${value.length} characters`
      : JSON.stringify(value);
  }
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value);
  return Array.isArray(value) ? 'an array' : 'an object';
}

export function invalidOption(name: string, expected: string, value: unknown): PgQueueError {
  return new PgQueueError('INVALID_OPTION', `${name} must be ${expected}, but got ${show(value)}.`);
}

/** The known word of which `word` is a likely typo, if there is one. */
export function nearest(word: string, known: readonly string[]): string | undefined {
  if (known.length === 0) return undefined;
  const typed = word.slice(0, 100).toLowerCase();
  const words = known.map((one) => one.slice(0, 100).toLowerCase());
  const found = closest(typed, words);
  const isNear = distance(typed, found) <= Math.max(2, typed.length / 3);
  return isNear ? known[words.indexOf(found)] : undefined;
}

/** " Did you mean …?" for a likely typo, otherwise the list of known words. */
export function suggest(word: string, known: readonly string[]): string {
  if (known.length === 0) return '';
  const meant = nearest(word, known);
  return meant !== undefined
    ? ` Did you mean "${meant}"?`
    : ` Expected one of: ${known.slice(0, 30).join(', ')}.`;
}

export const record: Rule<Record<string, unknown>> = (value, name) => {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    throw invalidOption(name, 'an object', value);
  }
  return value as Record<string, unknown>;
};

/** Applies a rule to each option that is set, and refuses options that have no rule. */
export function parseOptions<Rules extends Record<string, Rule<unknown>>>(
  options: unknown,
  rules: Rules,
  name: string,
): Parsed<Rules> {
  const parsed: Record<string, unknown> = {};
  if (options === undefined) return parsed as Parsed<Rules>;
  const given = record(options, name);
  for (const key of Object.keys(given)) {
    const rule = Object.hasOwn(rules, key) ? rules[key] : undefined;
    if (!rule) {
      const message =
        'manager' in rules && typeof given.query === 'function'
          ? `${name} got a manager in place of the options. Pass it as { manager }.`
          : `${name} has no option ${show(key)}.${suggest(key, Object.keys(rules))}`;
      throw new PgQueueError('INVALID_OPTION', message);
    }
    if (given[key] !== undefined) parsed[key] = rule(given[key], `${name}.${key}`);
  }
  return parsed as Parsed<Rules>;
}

/** A nested object, of which the `required` options must be set. */
export function shape<Rules extends Record<string, Rule<unknown>>, Key extends keyof Rules = never>(
  rules: Rules,
  required: readonly Key[] = [],
): Rule<Parsed<Rules> & Required<Pick<Parsed<Rules>, Key>>> {
  return (value, name) => {
    const parsed = parseOptions(record(value, name), rules, name);
    const missing = required.find((key) => parsed[key] === undefined);
    if (missing !== undefined) throw invalidOption(`${name}.${String(missing)}`, 'set', undefined);
    return parsed as Parsed<Rules> & Required<Pick<Parsed<Rules>, Key>>;
  };
}

/**
 * Refuses arguments beyond those that a call takes, such as a `{ manager }` that it would ignore.
 * The index and the list that `map` and `forEach` pass to their callback are no mistake.
 */
export function refuseExtra(extra: readonly unknown[], call: string, takes: string): void {
  if (extra.length === 0 || extra.every((value) => value === undefined)) return;
  if (extra.length === 2 && Number.isInteger(extra[0]) && Array.isArray(extra[1])) return;
  throw new PgQueueError('INVALID_OPTION', `${call} got too many arguments. It takes ${takes}.`);
}

/** The options of a call that takes one thing and options. As a callback of `map`, it has none. */
export function lastOptions<Options>(
  rest: readonly [Options?],
  call: string,
  takes: string,
): Options | undefined {
  const isFromMap = typeof rest[0] === 'number';
  refuseExtra(isFromMap ? rest : rest.slice(1), call, takes);
  return isFromMap ? undefined : rest[0];
}
