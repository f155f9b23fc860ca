import type { StoredOptions } from '../../../model/enqueue-options.js';
import { sqlFunction } from '../../../store/calls/sql-function.js';

/** Why a job stays as it is. */
export type Refusal =
  | 'changed'
  | 'completed'
  | 'compensated'
  | 'flow'
  | 'stopping'
  | 'running'
  | 'unique'
  | 'ended'
  | 'undoing'
  | 'children';

export interface Changes {
  changed: number;
  refused: Record<string, Refusal>;
  /** The jobs that were locked, to be asked for again one at a time. */
  busy: string[];
}

export const changeJobs = sqlFunction('change_jobs').typed<
  Changes,
  { stamps: Record<string, string> }
>();

/** Names with how many of each, the most first. */
export type Counts = [name: string, count: number][];

/** What else follows from cancelling or deleting jobs. */
export interface Effects {
  /** The steps whose compensations would run. */
  undone: Counts;
  /** The steps whose compensations have not run, and then would not. */
  neverUndone: Counts;
  /** The queues of other jobs that would be cancelled: children, and later jobs of a flow. */
  cancelled: Counts;
  /** The messages that these jobs would never receive. */
  unread: Counts;
}

export const effectsOf = sqlFunction('effects_of').typed<Effects>();

export const updateJob = sqlFunction('update_job').typed<
  'updated' | Refusal | null,
  { changes: Pick<StoredOptions, 'priority' | 'delay_ms' | 'run_at'> }
>();

export const setDeathListener = sqlFunction('set_death_listener').typed<boolean>();

export const eraseResults = sqlFunction('erase_results').typed();
