import type { ErrorRecord } from '../../../model/error-record.js';
import type { JobState } from '../../../model/job.js';
import type { QueueDatabase } from '../../../store/calls/queue-database.js';
import { sqlFunction } from '../../../store/calls/sql-function.js';
import { encodeCursor, type JobFilter } from './job-filter.js';
import { type DescribedJob, type JobRecord, jobWithDates } from './job-record.js';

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

/** One page of jobs. It may be short or empty and still have a `cursor`. */
export interface JobPage {
  jobs: JobRecord[];
  /** Goes on to the next page. Null after the last. */
  cursor: string | null;
}

export async function pageOfJobs(
  database: QueueDatabase,
  filter: Search['filter'],
  cursor: object | null = null,
  limit = 50,
): Promise<JobPage> {
  const { jobs, next } = await database.call(listJobs, { filter, cursor, limit });
  return { jobs: jobs.map(jobWithDates), cursor: encodeCursor(next) };
}
