import type { StoredOptions } from '../../../model/enqueue-options.js';
import { sqlFunction } from '../../../store/calls/sql-function.js';

/** Why a job stays as it is. */
export type Refusal =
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

export const changeJobs = sqlFunction('change_jobs').typed<Changes>();

export const updateJob = sqlFunction('update_job').typed<
  'updated' | Refusal | null,
  { changes: Pick<StoredOptions, 'priority' | 'delay_ms' | 'run_at'> }
>();

export const setDeathListener = sqlFunction('set_death_listener').typed<boolean>();

export const eraseResults = sqlFunction('erase_results').typed();
