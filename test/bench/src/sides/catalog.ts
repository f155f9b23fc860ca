import { QUEUE } from './side.js';

// `pg` comes last, since it also begins `pg-boss`.
const LIBRARIES = [
  'ours',
  'graphile',
  'pg-boss',
  'bullmq-pg',
  'bullmq-redis',
  'dbos',
  'redis',
  'pg',
] as const;
export type Library = (typeof LIBRARIES)[number];

/** Sides of one library differ only in how they work jobs, so they can share a filled database. */
export function libraryOf(side: string): Library {
  const library = LIBRARIES.find((name) => side.startsWith(name));
  if (!library) throw new Error(`No library is known for the side "${side}".`);
  return library;
}

/** Counts the due jobs that each library's database does not have as finished. */
export const UNFINISHED_SQL: Partial<Record<Library, string>> = {
  ours: `SELECT count(*) FROM pgqueue.jobs
         WHERE queue = '${QUEUE}' AND state IN ('ready', 'blocked', 'running')`,
  graphile: 'SELECT count(*) FROM graphile_worker._private_jobs',
  'pg-boss': `SELECT count(*) FROM pgboss.job WHERE name = '${QUEUE}' AND state <= 'active'`,
  'bullmq-pg': 'SELECT count(*) FROM bullmq.job',
  dbos: `SELECT count(*) FROM dbos.workflow_status WHERE status <> 'SUCCESS'`,
};

export const TUNED_GRAPHILE = ['graphile-500', 'graphile-2000'];
/** For a side whose name ends in `-generic`. On a table that starts empty, they spare graphile-worker its planning. */
export const GENERIC_PLANS = [
  'plan_cache_mode = force_generic_plan',
  'enable_seqscan = off',
  'jit = off',
];
export const GENERIC_GRAPHILE = 'graphile-generic';
export const PG_BOSS = ['pg-boss', 'pg-boss-4'];
/** These work one job per statement. */
export const SLOW_PEERS = ['graphile', 'bullmq-pg'];
export const POSTGRES_WORKERS = [...TUNED_GRAPHILE, ...PG_BOSS, ...SLOW_PEERS];
export const POSTGRES_PRODUCERS = ['graphile', GENERIC_GRAPHILE, 'pg-boss', 'bullmq-pg'];
export const REDIS = 'bullmq-redis';
