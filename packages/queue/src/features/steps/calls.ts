import { sqlFunction } from '../../store/calls/sql-function.js';

/** The job's method that a name belongs to. */
export type StepKind = 'step' | 'sleep' | 'receive' | 'children';

/** What an earlier run has stored under a name. */
export interface StoredStep {
  kind: StepKind;
  /** The JSON of its result, its message or its last error. Null if it had none. */
  json: string | null;
  /** What is left of a sleep, of a receive's timeout or of a failed step's backoff. */
  sleepMs: number | null;
  /** When it ended or will end, in epoch seconds. */
  endedAt?: number;
  /** The name of the message that a receive got. */
  message?: string | null;
  /** Set for a receive that has no answer yet. */
  isOpen?: true;
  /** Set for a step that has only failed, to how many of its own attempts have. */
  failures?: number;
}

export interface LoadedSteps {
  steps: [name: string, StoredStep][];
  isAll: boolean;
}

export const loadSteps = sqlFunction('load_steps').typed<LoadedSteps>();

/** Replies for the first few of the jobs, or for all. */
export const loadStepsOf = sqlFunction('load_steps_of').typed<LoadedSteps[]>();

/** Replies with whether the attempt still owned its job. */
export const saveStep = sqlFunction('save_step').typed<boolean>();

export const saveStepFailure = sqlFunction('save_step_failure').typed<boolean>();

/** A step that has just ended, or a sleep that begins. */
export interface NewStep {
  name: string;
  /** Its result's JSON, or null if it has none. */
  result: string | null;
  sleepMs: number | null;
  /** It has a compensation. */
  compensates?: true;
}

/** Replies with the positions, from 1, of the steps that it did not store. */
export const saveSteps = sqlFunction('save_steps').typed<
  number[],
  { steps: (NewStep & { id: string; ticket: number })[] }
>();
