import { parseJson } from '@pg-queue/common';
import type { ErrorRecord } from '../../model/error-record.js';
import type { ChildCounts } from '../../model/job.js';
import { withDates } from '../../store/time/with-dates.js';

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
}

/** The last failure of a step that has attempts of its own. */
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
  waitingFor: JobWait[];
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
export function workflowDetails(details: WorkflowDetails): WorkflowDetails {
  for (const wait of details.waitingFor) withDates(wait, 'until');
  for (const message of details.unreadMessages) withDates(message, 'sentAt');
  for (const failure of details.stepFailures) {
    withDates(failure, 'at').error = parseJson(failure.error as unknown as string) as ErrorRecord;
  }
  return details;
}
