import type { Duration } from '@pg-queue/common';

export const JOB_STATES = [
  'ready',
  'scheduled',
  'blocked',
  'running',
  'completed',
  'dead',
  'cancelled',
] as const;

/** Where a job stands. `blocked` waits for a message, its children, or a job before it in a flow or ordering key. */
export type JobState = (typeof JOB_STATES)[number];

/** How many children a job has made, and how many of them have ended in each way. */
export interface ChildCounts {
  total: number;
  completed: number;
  dead: number;
  cancelled: number;
}

/** What `job.snooze` returns. A handler may return it in place of its result. */
export interface Snoozed {
  readonly snoozedMs: number;
}

/** One attempt at a job, as its handler sees it, without the members that features add. */
export interface BaseJob<Payload = unknown, Manager = unknown> {
  readonly id: string;
  /**
   * For other services' idempotency keys. All attempts share it, and no other job has it, even where
   * a failover or a restore has reused the id.
   */
  readonly idempotencyKey: string;
  readonly queue: string;
  readonly kind: string | undefined;
  readonly payload: Payload;
  /** Counts from 1. */
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly createdAt: Date;
  /** The job has died or been cancelled, and this run replays it only to find its compensations. */
  readonly isCompensating: boolean;
  /** The tenant, if the job was enqueued with one. */
  readonly group: string | undefined;
  readonly orderingKey: string | undefined;
  /** The topic that it was published to, if a subscription made it. */
  readonly topic: string | undefined;
  readonly meta: Readonly<Record<string, string>>;
  /**
   * Aborts on a timeout, a cancellation, the end of the shutdown timeout or a lost lease. Its
   * `reason` is a `PgQueueError` that says which. After that, the handler's result is refused.
   */
  readonly signal: AbortSignal;

  /** Runs the job again later without using an attempt: `return job.snooze('5m')`. */
  snooze(duration: Duration): Snoozed;
  /** Fails this attempt when the handler ends. In a batch, the other jobs are not affected. */
  fail(error: unknown): void;
  /** Reports any small JSON value to `watch`, `getJob` and the dashboard. Quick calls coalesce. */
  progress(value: unknown): void;
  /** Adds a line to the job's log, which `getJob` shows. It keeps the latest 500, of 2,000 characters each. */
  log(message: string): void;
  /**
   * Runs `work` in a transaction that also completes the job, so both commit or neither does.
   * Its value is the job's result. A second call throws.
   */
  completeWith<T>(work: (manager: Manager) => T | Promise<T>): Promise<T>;
}

/** The second argument of a batch handler. */
export interface Batch<Manager = unknown> {
  /**
   * Runs `work` in a transaction that also completes each job that has not been failed or snoozed, so
   * all commit or none does. A value that is a list as long as the batch holds the jobs' results.
   */
  completeWith<T>(work: (manager: Manager) => T | Promise<T>): Promise<T>;
}

/** A job's id. It is a string that remembers, for the compiler only, the type of the job's result. */
export type JobId<Result = unknown> = string & { readonly '~result'?: Result };
