import type { JobState } from '../../model/job.js';
import { sqlFunction } from '../../store/calls/sql-function.js';

/** Where a job stands. Its progress, result and children's counts are JSON text. */
export interface Seen {
  id: string;
  state: JobState;
  attempt: number;
  watched: boolean;
  progress: string | null;
  result: string | null;
  resultError: string | null;
  error: string | null;
  children: string | null;
}

/** `next` is the lowest id that a reply which ended early does not cover. */
export const watchJobs = sqlFunction('watch_jobs').typed<{ seen: Seen[]; next?: string }>();
