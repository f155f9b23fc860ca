import type { ReliedOn } from '../../run/finish/calls.js';
import { sqlFunction } from '../../store/calls/sql-function.js';
import type { Change, Entry } from './entry.js';

/** Some of a job's entries, in the order of their names. */
export interface Page {
  entries: Entry[];
  isAll: boolean;
  unread: Unread | null;
}

/** The oldest unread message with one of the names that an open receive waits for. */
export interface Unread {
  names: string[];
  /** The reply of oldest_message. */
  message: object;
}

export const loadSteps = sqlFunction('load_steps').typed<Page>();

/** Replies with the first page for the first few of the jobs, or for all. */
export const loadStepsOf = sqlFunction('load_steps_of').typed<Page[]>();

/** A change as append_steps takes it. */
export interface SentChange extends Change {
  /** The position of its job in `ids`, from 1. */
  job: number;
  /** What is left until `dueAt`, since the database's clock decides. */
  waitMs?: number;
}

/** Replies for each job. Null says that it is not owned, or was passed over. */
export const appendSteps = sqlFunction('append_steps').typed<
  ('stored' | 'cancelled' | null)[],
  { steps: SentChange[]; reliedOn: ReliedOn }
>();

/** Replies with false while the run that has parked is not yet recorded. */
export const rouseJob = sqlFunction('rouse_job').typed<boolean>();

export const rouseHeldJobs = sqlFunction('rouse_held_jobs').typed<number>();
