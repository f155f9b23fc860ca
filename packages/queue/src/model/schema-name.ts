import { invalidOption, type Rule } from '@pg-queue/common';

export const DEFAULT_SCHEMA = 'pgqueue';

/** The name goes into SQL text and prefixes channel names, so it is kept plain and short. */
export const schemaName: Rule<string> = (value, name) => {
  if (typeof value === 'string' && /^(?!pg_)[A-Za-z_][\w-]{0,49}$/.test(value)) return value;
  const expected =
    'up to 50 letters, digits, underscores or hyphens, not starting with a digit or pg_';
  throw invalidOption(name, expected, value);
};
