import type { ErrorRecord } from '../../../model/error-record.js';
import type { JobState } from '../../../model/job.js';
import { sqlFunction } from '../../../store/calls/sql-function.js';
import type { JobFilter } from './job-filter.js';
import type { DescribedJob, JobRecord } from './job-record.js';

/** The `jsonb` arguments of find-jobs.sql. */
export interface Search {
  filter: Omit<JobFilter, 'state' | 'similarError'> & {
    similarError?: string | ErrorRecord;
    key?: string;
    held?: true;
    asOf?: string;
    states: readonly JobState[];
    anyText?: string[];
    oldestFirst?: true;
    lastId?: string;
  };
  cursor: object | null;
}

export const getJob = sqlFunction('get_job').typed<DescribedJob>();

export const listJobs = sqlFunction('list_jobs').typed<
  { jobs: JobRecord[]; next: object | null },
  Search
>();

/** One chunk of a bulk action. */
export interface Matches {
  ids: string[];
  /** Those of them that have steps or are in a flow, so that their end may concern others. */
  linked: string[];
  next: object | null;
  /** The newest id that any job had. */
  lastId: string;
}

export const matchJobs = sqlFunction('match_jobs').typed<Matches, Search>();
