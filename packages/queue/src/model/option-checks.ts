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
  shape,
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

/** How an option is checked and where it is stored, for callers in TypeScript and in SQL. */
export interface StoredOption<Stored, T = unknown> {
  rule: Rule<T>;
  /** Writes what `rule` gave into the stored options. */
  store(value: T, stored: Stored): void;
  /** PL/pgSQL statements that check the jsonb expression `value`, and add it to `v_stored`. */
  sql(value: string, path: string): string;
}

type RulesOf<Options extends Record<string, { rule: unknown }>> = {
  [Key in keyof Options]: Options[Key]['rule'];
};

export function rulesOf<Options extends Record<string, { rule: unknown }>>(
  options: Options,
): RulesOf<Options> {
  const rules = Object.entries(options).map(([key, { rule }]) => [key, rule]);
  return Object.fromEntries(rules) as RulesOf<Options>;
}

/** A single value that is stored in `field`. Text is stored after `prefix`, if there is one. */
export function storedAs<Field extends string, T>(
  field: Field,
  check: Check<T>,
  prefix?: string,
): StoredOption<Partial<Record<Field, T>>, T> & { sqlArgument: Check<T>['sql'] } {
  const checked: Check<T>['sql'] = (value, path) =>
    (prefix ? `'${prefix}' || ` : '') + check.sql(value, path);
  return {
    rule: check.rule,
    store(value, stored) {
      stored[field] = prefix ? ((prefix + (value as string)) as T) : value;
    },
    sql: (value, path) =>
      `v_stored := v_stored || jsonb_build_object('${field}', ${checked(value, path)});`,
    sqlArgument: (value, path) => `p_${field} => ${checked(value, path)}`,
  };
}

/** An object of options, of which the `required` must be set. */
export function objectOf<Stored>(
  options: Record<string, StoredOption<Stored>>,
  required: readonly string[] = [],
): StoredOption<Stored, Record<string, unknown>> {
  const keys = `'{${Object.keys(options).join()}}', '{${required.join()}}'`;
  return {
    rule: shape(rulesOf(options), required),
    store(values, stored) {
      // The values may include some that are not stored, such as a manager.
      for (const key in values) options[key]?.store(values[key], stored);
    },
    sql: (value, path) =>
      [
        `if not pgqueue.has_keys(${value}, ${keys}) then`,
        `  perform pgqueue.refuse_keys(${value}, p_name || '${path}', ${keys});`,
        'end if;',
        ...Object.entries(options).map(([key, option]) => {
          const statements = option.sql(`${value} -> '${key}'`, `${path}.${key}`);
          return `if ${value} ? '${key}' then ${statements} end if;`;
        }),
      ].join('\n'),
  };
}

/** An object of options that is stored whole, in `field`. */
export function nestedAs<Field extends string, Inner>(
  field: Field,
  object: StoredOption<Inner, Record<string, unknown>>,
): StoredOption<Partial<Record<Field, Inner>>, Record<string, unknown>> {
  return {
    rule: object.rule,
    store: (values, stored) => object.store(values, (stored[field] = {} as Inner)),
    sql: (value, path) =>
      `declare v_outer jsonb := v_stored; begin v_stored := '{}'; ${object.sql(value, path)}
      v_stored := v_outer || jsonb_build_object('${field}', v_stored); end;`,
  };
}

/** An option with two forms. `isSecond` and the SQL condition `sqlIsSecond` tell them apart. */
function eitherOf<Stored>(
  first: StoredOption<Stored>,
  second: StoredOption<Stored>,
  isSecond: (value: unknown) => boolean,
  sqlIsSecond: (value: string) => string,
): StoredOption<Stored> {
  const formOf = (value: unknown): StoredOption<Stored> => (isSecond(value) ? second : first);
  return {
    rule: (value, name) => formOf(value).rule(value, name),
    store: (value, stored) => formOf(value).store(value, stored),
    sql: (value, name) =>
      `if ${sqlIsSecond(value)} then ${second.sql(value, name)} else ${first.sql(value, name)} end if;`,
  };
}

/** An option that is either one value, or an object that says more. */
export function valueOrObject<Stored>(
  single: StoredOption<Stored>,
  object: StoredOption<Stored>,
): StoredOption<Stored> {
  return eitherOf(
    single,
    object,
    (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
    (value) => `jsonb_typeof(${value}) = 'object'`,
  );
}

const STARTS_WITH_YEAR = /^[0-9]{4}-/;

/** An option that is either a duration, or a time: a `Date`, or text that starts with a year. */
export function durationOrTime<Stored>(
  duration: StoredOption<Stored>,
  time: StoredOption<Stored>,
): StoredOption<Stored> {
  return eitherOf(
    duration,
    time,
    (value) => types.isDate(value) || (typeof value === 'string' && STARTS_WITH_YEAR.test(value)),
    (value) => `${value} #>> '{}' ~ '${STARTS_WITH_YEAR.source}'`,
  );
}
