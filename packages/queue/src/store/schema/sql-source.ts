import { createHash } from 'node:crypto';
import pg from 'pg';
import { LONGEST_MESSAGE, MAX_DURATION_MS, MAX_JSON_DEPTH, MS_PER_UNIT } from '@pg-queue/common';
import { DEFAULT_BACKOFF, JITTER } from '../../model/backoff.js';
import { DEFAULT_MAX_PAYLOAD_BYTES } from '../../model/engine-options.js';
import { CHECK_JOB_OPTIONS, SIMPLE_OPTIONS } from '../../model/enqueue-options.js';
import { HANDLER_DEFAULTS } from '../../model/handler-options.js';
import { MAX_QUEUE_NAME_BYTES } from '../../model/queue-definition.js';
import { JOB_COLUMNS } from '../job/job-columns.js';
import { TABLES } from './migration-files.js';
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

export const textArray = (items: readonly string[]): string =>
  `array[${items.map(pg.escapeLiteral).join(', ')}]`;

/** The name of each invariant that has a function `broken_NAME()`; see check.sql. */
const INVARIANTS = Object.values(SQL_FILES)
  .flatMap((sql) => sql.match(/(?<=^create or replace function pgqueue\.broken_)\w+/gm) ?? [])
  .sort();

/** What `:name` stands for in a function or a view, so that each value has one source. */
const PLACEHOLDERS: Record<string, string | number> = {
  index_plans: `${INDEX_PLANS}\n`,
  pinned_plans: `${PINNED_PLANS}\n`,
  ...JOB_COLUMNS,
  ...SIMPLE_OPTIONS,
  table_names: textArray(TABLES),
  invariant_names: textArray(INVARIANTS),
  check_job_options: CHECK_JOB_OPTIONS,
  default_max_attempts: HANDLER_DEFAULTS.maxAttempts,
  default_keep_ms: HANDLER_DEFAULTS.keepFor,
  default_backoff_ms: DEFAULT_BACKOFF.delayMs,
  default_max_backoff_ms: DEFAULT_BACKOFF.maxMs,
  backoff_jitter: JITTER,
  max_payload_bytes: DEFAULT_MAX_PAYLOAD_BYTES,
  max_safe_integer: Number.MAX_SAFE_INTEGER,
  max_json_depth: MAX_JSON_DEPTH,
  max_queue_name_bytes: MAX_QUEUE_NAME_BYTES,
  max_duration_ms: MAX_DURATION_MS,
  ms_per_unit: `${pg.escapeLiteral(JSON.stringify(MS_PER_UNIT))}::jsonb`,
  longest_error_message: LONGEST_MESSAGE,
};
const PLACEHOLDER = new RegExp(`:(${Object.keys(PLACEHOLDERS).join('|')})\\b`, 'g');

/**
 * A hook is how a lower floor lets features act in its transaction. `:on_end(x)` stands for a call of
 * each function named `…_on_end`, with commas between, in the order of their files.
 */
function expandHooks(sql: string): string {
  return sql.replace(/:(on_\w+)(\([^)]*\))/g, (_, hook: string, args: string) => {
    const definition = new RegExp(
      `(?<=^create or replace function )pgqueue\\.\\w+_${hook}\\b`,
      'gm',
    );
    const names = Object.values(SQL_FILES).flatMap((file) => file.match(definition) ?? []);
    return names.map((name) => name + args).join(', ');
  });
}

/** Sorted by their text, so that moving or renaming a file changes nothing. */
function sourcesOf(isWanted: (path: string) => boolean): string[] {
  return Object.entries(SQL_FILES)
    .filter(([path]) => isWanted(path))
    .map(([, sql]) => sql.replace(PLACEHOLDER, (_, name: string) => String(PLACEHOLDERS[name])))
    .map(expandHooks)
    .sort();
}

export interface View {
  name: string;
  sql: string;
}

/** Puts each view after those that it reads. */
function inDependencyOrder(views: readonly View[]): View[] {
  const after = (view: View): View[] => [
    ...views
      .filter((other) => other !== view && new RegExp(`pgqueue\\.${other.name}\\b`).test(view.sql))
      .flatMap(after),
    view,
  ];
  return [...new Set(views.flatMap(after))];
}

/** Functions and views are current source, which the migrator installs whole. */
export const FUNCTIONS: string = sourcesOf(
  (path) => !/\bmigrations\/|\.(view|part)\.sql$/.test(path),
).join('\n');

export const VIEWS: readonly View[] = inDependencyOrder(
  sourcesOf((path) => path.endsWith('.view.sql')).map((sql) => ({
    name: /^create or replace view pgqueue\.(\w+)/m.exec(sql)![1]!,
    sql,
  })),
);

const ROUTINES: string = [FUNCTIONS, ...VIEWS.map(({ sql }) => sql)].join('\n');

export const ROUTINES_CHECKSUM = createHash('sha256').update(ROUTINES).digest('hex').slice(0, 16);

/** SQL files name the default schema: `pgqueue.` before objects, `'pgqueue:` in channels and locks. */
export function inSchema(sql: string, schema: string): string {
  return sql.replace(/\bpgqueue([.:])/g, (_, mark) =>
    mark === '.' ? `"${schema}".` : `${schema}:`,
  );
}
