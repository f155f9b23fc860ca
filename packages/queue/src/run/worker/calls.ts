import type { StoredResult } from '../../model/stored-result.js';
import { sqlFunction } from '../../store/calls/sql-function.js';

/** Fails with the SQLSTATE `NOT_OWNED` unless the process still owns the job. */
export const completeOwned = sqlFunction('complete_owned').typed<true, { result: StoredResult }>();

/** The same for each job of a batch. A job with no result or no unsaved progress has no entry. */
export const completeBatch = sqlFunction('complete_batch').typed<
  void,
  { results: Record<string, StoredResult> | null; progress: Record<string, string> | null }
>();

export const NOT_OWNED = 'P0002';

/** Replies with the ids that were locked, and so skipped. */
export const saveProgress = sqlFunction('save_progress').typed<
  string[],
  { updates: Record<string, [ticket: number, json: string]> }
>();

export const markWatched = sqlFunction('mark_watched').typed();
