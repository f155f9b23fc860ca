import { sqlFunction } from '../../store/calls/sql-function.js';

/** A step of an earlier run. */
export interface StoredStep {
  /** Its result's JSON, or null if it had none. */
  json: string | null;
  /** For a sleep, what is left of it. */
  sleepMs: number | null;
}

export const loadSteps = sqlFunction('load_steps').typed<{
  steps: [name: string, StoredStep][];
  isAll: boolean;
}>();

/** Replies with whether the attempt still owned its job. */
export const saveStep = sqlFunction('save_step').typed<boolean>();
