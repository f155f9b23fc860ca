import { types } from 'node:util';
import { type Rule, shape } from '@pg-queue/common';
import type { Check } from './option-checks.js';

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
