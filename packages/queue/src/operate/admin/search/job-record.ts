import { FEATURES } from '../../../features/index.js';
import type { ErrorRecord } from '../../../model/error-record.js';
import type { JobState } from '../../../model/job.js';
import type { FeatureClass, FeatureDetails } from '../../../run/feature.js';
import { withDates } from '../../../store/time/with-dates.js';

/** Why one attempt failed. */
export interface JobError extends ErrorRecord {
  attempt: number;
  at: Date;
}

/** A job in any state, as lists show it. */
export interface JobRecord {
  id: string;
  queue: string;
  kind: string | null;
  state: JobState;
  payload: unknown;
  priority: number;
  group: string | null;
  /** Its `unique` key. */
  key: string | null;
  tags: string[];
  orderingKey: string | null;
  flowId: string | null;
  /** The job whose `children` made it. */
  parentId: string | null;
  /** The job whose compensations it runs. */
  compensatesId: string | null;
  meta: Record<string, string>;
  /** Attempts started since the job was enqueued or last retried by hand. */
  attempt: number;
  /** Null until a worker takes the job, unless its enqueue set it. */
  maxAttempts: number | null;
  /** Oldest first. */
  errors: JobError[];
  progress: unknown;
  result: unknown;
  createdAt: Date;
  /** When the job is or was due. */
  runAt: Date;
  /** It is dead if it has not ended by then. */
  deadline: Date | null;
  /** When its latest attempt started. */
  startedAt: Date | null;
  endedAt: Date | null;
  /** When its payload was last replaced: by `update`, or by `unique.replace` once it had run. */
  payloadReplacedAt: Date | null;
  /** Changes whenever the job moves on or is edited. Give it to a call that must act on just what was read. */
  stamp: string;
}

/** One line of `job.log`. */
export interface JobLogLine {
  attempt: number;
  at: Date;
  message: string;
}

/** A job that another one waits for. */
export interface Blocker {
  reason: 'flow' | 'orderingKey' | 'unique';
  id: string;
  queue: string;
  state: JobState;
  /** Its name in the flow. */
  name?: string;
}

/** All that is known about a job. */
export interface JobDetails extends JobRecord, FeatureDetails {
  /** Oldest first. */
  log: JobLogLine[];
  /** The jobs before it in its flow that have not completed, the head of its ordering key, or the job that it replaces. */
  blockedBy: Blocker[];
}

export function jobWithDates(job: JobRecord): JobRecord {
  for (const error of job.errors) withDates(error, 'at');
  return withDates(
    job,
    'createdAt',
    'runAt',
    'deadline',
    'startedAt',
    'endedAt',
    'payloadReplacedAt',
  );
}

/** The reply of get-job.sql, whose dates are still numbers. */
export interface DescribedJob extends Pick<JobDetails, 'log' | 'blockedBy'> {
  job: JobRecord | null;
}

export function jobDetails(described: DescribedJob): JobDetails | null {
  const { job, log, blockedBy } = described;
  if (!job) return null;
  for (const line of log) withDates(line, 'at');
  const added = FEATURES.map((type: FeatureClass) => type.details?.(described));
  return Object.assign(jobWithDates(job), { log, blockedBy }, ...added) as JobDetails;
}
