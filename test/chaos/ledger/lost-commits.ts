import type { Evidence } from './evidence.js';

/**
 * The invariants that hold whatever commits are lost. The others compare runs with each other or
 * with what the queue stored, and a run that Postgres has forgotten may come again.
 */
export const DESPITE_LOST_COMMITS = [
  'no committed job is lost',
  'pgqueue.check() finds nothing',
  'no rolled-back job runs',
  'each call makes its jobs once, all or none',
  'no job is stuck',
  'no job dies without cause',
  "no job gets another job's outcome",
  'only an error uses up an attempt',
  'no process ends by itself, or outlives SIGTERM',
  'completeWith writes exactly once, in the run that completed',
  'each transactional step writes exactly once',
  'no flow is left blocked without a dead parent',
  'each death has one @OnJobDead job',
  'no two holders of a lock have one token, and a later call has a greater one',
  'no write is refused for want of a replica identity',
];

/** What `all` holds beyond `earlier`, which was collected from `time` on with the queue drained. */
export function evidenceAfter(earlier: Evidence, time: number, all: Evidence): Evidence {
  const oldJobs = new Set(earlier.jobs.map((job) => job.id));
  const newRuns = new Set<string>();
  const entries = all.entries.filter((entry) => {
    if (entry.at < time) return false;
    // The schedule ticks on between the phases.
    if (entry.type === 'start') return !oldJobs.has(entry.id) && newRuns.add(entry.run);
    return entry.type !== 'end' || newRuns.has(entry.run);
  });
  return { ...all, entries, jobs: all.jobs.filter((job) => !oldJobs.has(job.id)) };
}
