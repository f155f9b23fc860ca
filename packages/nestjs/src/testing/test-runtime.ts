import type { ErrorRecord, Handler, JobRecord } from '@pg-queue/queue';
import type { JobEnded } from '../events/job-event.js';
import { ModuleRuntime } from '../module/module-runtime.js';

/** A job that a test has enqueued, as it stands now. Its payload has been through JSON. */
export interface EnqueuedJob<Payload = unknown> extends Pick<
  JobRecord,
  'id' | 'queue' | 'state' | 'attempt' | 'priority' | 'group' | 'orderingKey' | 'meta' | 'runAt'
> {
  payload: Payload;
}

/** One attempt that `runJobs` made. */
export interface JobRun {
  id: string;
  queue: string;
  outcome: JobEnded['type'];
  /** What the handler returned, after its trip through JSON. */
  result?: unknown;
  /** What the handler threw. */
  error?: ErrorRecord;
}

/** A module in a test. Its jobs run only when asked to, and its schedules never fire. */
export abstract class TestRuntime extends ModuleRuntime {
  override start(): Promise<void> {
    return Promise.resolve();
  }

  /** Oldest first. */
  abstract enqueued(queue: string | undefined): Promise<EnqueuedJob[]>;

  /** Makes a job that waits for its time due now. */
  abstract hasten(id: string): Promise<unknown>;

  /** Runs the due jobs of these handlers' queues until none is left. */
  abstract run(handlers: readonly Handler[]): Promise<JobRun[]>;

  abstract reset(): Promise<void>;
}

/** Only the fields that a job has with a database and without. */
export function enqueuedJob(job: EnqueuedJob): EnqueuedJob {
  const { id, queue, payload, state, attempt, priority, group, orderingKey, meta, runAt } = job;
  return { id, queue, payload, state, attempt, priority, group, orderingKey, meta, runAt };
}
