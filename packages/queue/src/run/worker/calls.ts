import type { StoredResult } from '../../model/stored-result.js';
import { sqlFunction } from '../../store/calls/sql-function.js';

/** Replies with whether the attempt still owned its job. */
export const completeOwned = sqlFunction('complete_owned').typed<
  boolean,
  { result: StoredResult }
>();

/** Replies with the ids that were locked, and so skipped. */
export const saveProgress = sqlFunction('save_progress').typed<
  string[],
  { updates: Record<string, [ticket: number, json: string]> }
>();

export const markWatched = sqlFunction('mark_watched').typed();
