import type { ErrorRecord } from '../../model/error-record.js';
import type { StoredResult } from '../../model/stored-result.js';
import { sqlFunction } from '../../store/calls/sql-function.js';

/** A job that goes back without completing. With none of these set, it never started. */
export interface Returned {
  delayMs?: number;
  error?: ErrorRecord;
  /** It gets no further attempt. */
  permanent?: true;
  /** It waits for a message or for children, and without a delay for ever. */
  parked?: true;
}

/** Each attempt's `reliedOn`, by its job's id. */
export type ReliedOn = Record<string, string[]>;

/** Replies with how many of the outcomes were accepted. */
export const recordOutcomes = sqlFunction('record_outcomes', {
  outlastsRoleTimeout: true,
  escapesText: true,
}).typed<
  number,
  {
    results: Record<string, StoredResult> | null;
    returns: Record<string, Returned> | null;
    reliedOn: ReliedOn | null;
  }
>();

export const jobsLackingSteps = sqlFunction('jobs_lacking_steps', { escapesText: true }).typed<
  string[],
  { reliedOn: ReliedOn }
>();

export const lockedJobs = sqlFunction('locked_jobs').typed<string[]>();
