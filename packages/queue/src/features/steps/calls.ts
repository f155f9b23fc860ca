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

/** A step that has just ended, or a sleep that begins. */
export interface NewStep {
  name: string;
  /** Its result's JSON, or null if it has none. */
  result: string | null;
  sleepMs: number | null;
}

/** Replies with the positions, from 1, of the steps that it did not store. */
export const saveSteps = sqlFunction('save_steps').typed<
  number[],
  { steps: (NewStep & { id: string; ticket: number })[] }
>();
