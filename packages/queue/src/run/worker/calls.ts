import type { StoredResult } from '../../model/stored-result.js';
import { sqlFunction } from '../../store/calls/sql-function.js';

/** What each completed job stores, by its id. */
export type Marks = Record<string, [ticket: number, result: StoredResult, progress: string | null]>;

/** Fails with the SQLSTATE `NOT_OWNED` unless the process still owns every job. */
export const markCompleted = sqlFunction('mark_completed').typed<void, { marks: Marks }>();
export const NOT_OWNED = 'P0002';

/** Replies with the ids that were locked, and so skipped. */
export const saveProgress = sqlFunction('save_progress').typed<
  string[],
  { updates: Record<string, [ticket: number, json: string]> }
>();

export const markWatched = sqlFunction('mark_watched').typed();
