import type { BaseJob } from './job.js';

/** A job that is about to be enqueued, as `beforeEnqueue` sees it. */
export interface NewJob {
  /** For a publish, the topic's name, since only the database knows the subscribed queues. */
  readonly queue: string;
  readonly kind: string | undefined;
  /** Set for a publish. */
  readonly topic: string | undefined;
  /** Set when nothing is enqueued, and a call that names a job by this key asks only for its `group`. */
  readonly soughtKey?: string;
  /** A copy, after its trip through JSON. */
  readonly payload: unknown;
  group: string | undefined;
  /** An entry that is `undefined` is left out. */
  meta: Record<string, string | undefined>;
  tags: string[];
}

/** Sees each new job in its caller's async context. If it throws, the call enqueues nothing. */
export type BeforeEnqueue = (job: NewJob) => unknown;

/** Hears of each failed attempt. It cannot change the outcome, and what it throws is logged. */
export type OnError<Job extends BaseJob = BaseJob> = (error: unknown, job: Job) => unknown;
