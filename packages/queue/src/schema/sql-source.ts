import { createHash } from 'node:crypto';
import { dirname } from 'node:path/posix';
import pg from 'pg';
import { EXCLUSIVE_OPTIONS, JOB_RULES } from '../enqueue/enqueue-options.js';
import { SQL_FILES } from './sql.generated.js';

// A queue's statistics are always stale, so functions pin plans that do not depend on them.
const INDEX_PLANS = `
set enable_seqscan = off
set enable_bitmapscan = off
set plan_cache_mode = force_generic_plan
set jit = off
set work_mem = '32MB'`;

// For statements of our own. Those in a caller's transaction keep the caller's lock timeout.
const PINNED_PLANS = `${INDEX_PLANS}
set lock_timeout = '5s'`;

const textArray = (items: readonly string[]): string =>
  `array[${items.map(pg.escapeLiteral).join(', ')}]`;

const paths = Object.keys(SQL_FILES);
const isMigration = (path: string): boolean => path.startsWith('schema/migrations/');
const isView = (path: string): boolean => path.endsWith('.view.sql');
const textOf = (files: string[]): string => files.map((path) => SQL_FILES[path]).join('\n');

/** The table migrations: one for each numbered folder, whose files run in the order of their names. */
export const MIGRATIONS: readonly string[] = Array.from(
  new Set(paths.filter(isMigration).map(dirname)),
  (folder) => textOf(paths.filter((path) => dirname(path) === folder)),
);

/** Every function, then every view. These are current source, replaced whole by the migrator. */
export const ROUTINES: string = textOf([
  ...paths.filter((path) => !isMigration(path) && !isView(path)),
  ...paths.filter(isView),
])
  .replaceAll(' :index_plans ', `${INDEX_PLANS}\n`)
  .replaceAll(' :pinned_plans ', `${PINNED_PLANS}\n`)
  .replaceAll(':job_options', textArray(Object.keys(JOB_RULES)))
  .replaceAll(':exclusive_options', `array[${EXCLUSIVE_OPTIONS.map(textArray).join(', ')}]`);

export const ROUTINES_CHECKSUM = createHash('sha256').update(ROUTINES).digest('hex').slice(0, 16);

/** SQL files name the default schema: `pgqueue.` before objects, `'pgqueue:` in channels and locks. */
export function inSchema(sql: string, schema: string): string {
  return sql.replace(/\bpgqueue([.:])/g, (_, mark) =>
    mark === '.' ? `"${schema}".` : `${schema}:`,
  );
}
