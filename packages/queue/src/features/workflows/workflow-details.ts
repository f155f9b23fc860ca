import { isEncodedJson } from '../../model/codec.js';
import type { ErrorRecord } from '../../model/error-record.js';
import type { ChildCounts } from '../../model/job.js';
import { withDates } from '../../store/time/with-dates.js';
import { explainHold } from '../steps/held-jobs.js';
import type { Mismatch } from '../steps/journal-calls.js';
import { shownError } from '../steps/stored-error.js';

/** A stored step or wait. A `job.sleep` has a `wakeAt`, and a `job.receive` its message's payload as the result. */
export interface JobStep {
  name: string;
  result: unknown;
  savedAt: Date;
  wakeAt: Date | null;
}

/** Something that a job waits for. A `retry` is the next of a step's own attempts. */
export interface JobWait {
  kind: 'sleep' | 'message' | 'children' | 'retry';
  step: string;
  /** The names of the messages that would end it. */
  names: string[] | null;
  /** When it ends or times out. */
  until: Date | null;
}

/** A message that its job has not received. */
export interface UnreadMessage {
  name: string;
  /** Null if it is larger than 64 KiB. */
  payload: unknown;
  sentAt: Date;
  /** Why it was set aside, if it does not fit its schema. It is then never received. */
  misfit: string | null;
}

/** A step or a wait whose outcome the handler was told. */
export interface HistoryEntry {
  name: string;
  kind: 'step' | 'sleep' | 'receive' | 'children';
  state: 'done' | 'failed';
  at: Date;
  /** The name of the message that a receive got, or null at its timeout. */
  message: string | null;
  /** How many attempts at a step have failed. */
  failures: number;
  /** The last of their errors. */
  error: ErrorRecord | null;
}

/** Why a job's code cannot go on from its stored steps. */
export interface Hold {
  /** The stored step or wait that the code did not come to. */
  stored: string;
  /** What the code calls in its place. */
  called: string;
  /** What is wrong, and what lifts the hold. */
  message: string;
  since: Date;
}

/** The last failure of a step. */
export interface StepFailure {
  step: string;
  attempts: number;
  at: Date;
  error: ErrorRecord;
}

/** How the undoing of a job's steps stands. It is `cancelled` if the job that does it was. */
export interface Compensation {
  state: 'running' | 'completed' | 'dead' | 'cancelled';
  /** The job that runs the compensations. It is not kept once it has completed. */
  jobId: string;
  /** In the order of undoing. */
  steps: { name: string; state: 'pending' | 'done' }[];
  /** That job's last error. */
  error: ErrorRecord | null;
}

/** What `getJob` says of a job's waits, messages, children and compensations. */
export interface WorkflowDetails {
  steps: JobStep[];
  waitingFor: JobWait[];
  /** In the order in which the handler was told. */
  history: HistoryEntry[];
  /** Null unless it waits for code that fits its stored steps. */
  held: Hold | null;
  unreadCount: number;
  /** The oldest 100. */
  unreadMessages: UnreadMessage[];
  /** The latest 100. */
  stepFailures: StepFailure[];
  /** Null if it has none. */
  children: ChildCounts | null;
  /** Null unless it has died or been cancelled with steps to undo. */
  compensation: Compensation | null;
}

/** Turns the reply of describe-workflow.sql, whose dates are numbers and whose steps' errors are text. */
export function workflowDetails(described: object): WorkflowDetails {
  const { workflow, steps } = described as { workflow: object; steps: JobStep[] };
  // The report of a death may have been stored before there was a history.
  const details = { history: [], held: null, ...workflow, steps } as unknown as WorkflowDetails;
  for (const step of steps as (JobStep & { isRaw?: boolean })[]) {
    // It is shown as JSON, without the serializer's notes of the types in it.
    const { $types, value } = (step.result ?? {}) as { $types?: unknown; value?: unknown };
    if ($types && !step.isRaw) step.result = value;
    delete withDates(step, 'savedAt', 'wakeAt').isRaw;
  }
  for (const wait of details.waitingFor) withDates(wait, 'until');
  for (const message of details.unreadMessages) withDates(message, 'sentAt');
  for (const failed of [...details.stepFailures, ...details.history]) {
    const json = withDates(failed, 'at').error as unknown as string | null;
    if (json) failed.error = shownError(json);
  }
  if (details.held) {
    const { mismatch: json, since } = withDates(details.held, 'since') as Hold & {
      mismatch: string;
    };
    const mismatch = isEncodedJson(json) ? undefined : (JSON.parse(json) as Mismatch);
    const { stored = '', called = '' } = mismatch ?? {};
    details.held = {
      stored,
      called,
      since,
      message: mismatch ? `It is held: ${explainHold(mismatch)}.` : 'It is held.',
    };
  }
  return details;
}
