import { SQL_FILES } from '../schema/sql.generated.js';

const STABLE_FUNCTION = /function pgqueue\.(\w+)\([^$]*^language \w+ stable\b/gm;

/** The names of our functions that are declared `stable`, which Postgres does not let write. */
export const READ_FUNCTIONS: ReadonlySet<string> = new Set(
  Object.values(SQL_FILES).flatMap((sql) =>
    Array.from(sql.matchAll(STABLE_FUNCTION), ([, name]) => name as string),
  ),
);
