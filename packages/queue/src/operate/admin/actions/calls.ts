import { sqlFunction } from '../../../store/calls/sql-function.js';

/** Why a job stays as it is. */
export type Refusal = 'completed' | 'flow' | 'stopping' | 'running' | 'unique';

export interface Changes {
  changed: number;
  refused: Record<string, Refusal>;
  /** The jobs that were locked, to be asked for again one at a time. */
  busy: string[];
}

export const changeJobs = sqlFunction('change_jobs').typed<Changes>();
