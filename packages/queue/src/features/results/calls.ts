import type { JobState } from '../../model/job.js';
import { sqlFunction } from '../../store/calls/sql-function.js';

/** Where a job stands. Its children's counts are JSON text too. */
export interface Seen {
  id: string;
  state: JobState;
  attempt: number;
  watched: boolean;
  progressJson: string | null;
  resultJson: string | null;
  resultError: string | null;
  error: string | null;
  children: string | null;
}

/** `next` is the lowest id that a reply which ended early does not cover. */
export const watchJobs = sqlFunction('watch_jobs').typed<{ seen: Seen[]; next?: string }>();
