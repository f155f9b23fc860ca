import { types } from 'node:util';
import pg from 'pg';
import {
  duration,
  expectedDuration,
  flag,
  integer,
  invalidOption,
  isStorable,
  MAX_DURATION_MS,
  oneOf,
  record,
  type Rule,
  text,
} from '@pg-queue/common';

/** A rule for one value that holds for callers in TypeScript and in SQL, with the same bounds. */
export interface Check<T> {
  rule: Rule<T>;
  /**
   * A SQL expression that checks the jsonb expression `value`, and gives it as it is stored. Errors
   * name it by the variable `p_name` and its `path`, such as `.throttle.key`.
   */
  sql(value: string, path: string): string;
}

/** `sqlFunction` is in features/sql-api/check-options.sql. It gets the value, the option's name and `bounds`. */
function check<T>(rule: Rule<T>, sqlFunction: string, ...bounds: (number | string)[]): Check<T> {
  const literals = bounds.map((one) => (typeof one === 'string' ? pg.escapeLiteral(one) : one));
  return {
    rule,
    sql: (value, path) =>
      `pgqueue.${sqlFunction}(${[value, `p_name || '${path}'`, ...literals].join(', ')})`,
  };
}

export const integerCheck = (min: number, max: number): Check<number> =>
  check(integer(min, max), 'checked_integer', min, max);

export const textCheck = (maxBytes: number): Check<string> =>
  check(text(maxBytes), 'checked_text', maxBytes);

export const choiceCheck = <Word extends string>(words: readonly Word[]): Check<Word> =>
  check(oneOf(words), 'checked_choice', `{${words.join()}}`);

export const flagCheck: Check<boolean> = check(flag, 'checked_flag');

/** A list of at most `most` texts. Repeats are dropped. */
export function textListCheck(most: number, maxBytes: number): Check<string[]> {
  const item = text(maxBytes);
  const rule: Rule<string[]> = (value, name) => {
    if (!Array.isArray(value) || value.length > most) {
      throw invalidOption(name, `a list of at most ${most} texts`, value);
    }
    return [...new Set(Array.from(value, (one, index) => item(one, `${name}[${index}]`)))];
  };
  return check(rule, 'checked_text_list', most, maxBytes);
}

export const durationCheck = (min = 0, max = MAX_DURATION_MS): Check<number> =>
  check(duration(min, max), 'checked_duration', min, max, expectedDuration(min, max));

// Text without an offset would be read in whatever time zone the process happens to have. Postgres
// uses this pattern too, so it has only syntax that means the same there.
const ISO_WITH_OFFSET =
  /^((?!0000)[0-9]{4}-[0-9]{2}-[0-9]{2})T([0-9]{2}:[0-9]{2}(?::[0-5][0-9](?:[.][0-9]+)?)?)(?:Z|([+-](?:[01][0-9]|2[0-3]):[0-5][0-9]))$/;

function toDate(value: unknown): Date | undefined {
  if (types.isDate(value)) return value;
  const day = typeof value === 'string' ? ISO_WITH_OFFSET.exec(value)?.[1] : undefined;
  // JavaScript would turn 30 February into a day in March.
  return day && new Date(day).toJSON()?.startsWith(day) ? new Date(value as string) : undefined;
}

const time: Rule<string> = (value, name) => {
  const date = toDate(value);
  if (date && date.getUTCFullYear() >= 1 && date.getUTCFullYear() <= 9999)
    return date.toISOString();
  const expected = "a valid Date before the year 10000, or text such as '2030-01-31T09:00:00Z'";
  throw invalidOption(name, expected, value);
};

export const timeCheck: Check<string> = check(time, 'checked_time', ISO_WITH_OFFSET.source);

/** An object of texts, whose keys and values add up to at most `maxBytes`. */
export function metaCheck(maxBytes: number): Check<Record<string, string>> {
  const rule: Rule<Record<string, string>> = (value, name) => {
    const given = record(value, name);
    // A Map or Headers has no entries of its own, and would arrive empty.
    if (Symbol.iterator in given) throw invalidOption(name, 'a plain object', value);
    const entries = Object.entries(given).filter(([, item]) => item !== undefined);
    let bytes = 0;
    for (const [key, item] of entries) {
      if (typeof item !== 'string' || !isStorable(key) || !isStorable(item)) {
        const expected = 'text without NUL or half a surrogate pair';
        throw invalidOption(`${name}.${key.slice(0, 60)}`, expected, item);
      }
      bytes += Buffer.byteLength(key + item);
      if (bytes > maxBytes) throw invalidOption(name, `at most ${maxBytes} bytes`, value);
    }
    return Object.fromEntries(entries) as Record<string, string>;
  };
  return check(rule, 'checked_meta', maxBytes);
}
