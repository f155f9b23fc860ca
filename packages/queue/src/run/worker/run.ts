import { AsyncResource } from 'node:async_hooks';
import { clearTimeout, performance, type PgQueueError, setTimeout } from '@pg-queue/common';
import type { BaseJob, Batch } from '../../model/job.js';
import type { StoredResult } from '../../model/stored-result.js';
import type { Outcome } from '../finish/outcome.js';
import type { Attempt, AttemptHandler, AttemptRun } from '../ownership/attempt.js';
import { createBatch } from './complete-with.js';
import type { Invoker } from './invoker.js';
import type { JobServices } from './job-services.js';
import type { Ending, OutcomeJudge } from './outcome-judge.js';
import type { RunningJob } from './running-job.js';

/** What a run asks of the runner whose slot it has. */
export interface Slots {
  readonly isStopped: boolean;
  leave(run: Run): void;
  take(run: Run): boolean;
  ended(run: Run, now: number): void;
}

/** What all the runs of one handler share. */
export interface RunContext extends AttemptHandler {
  invoke: Invoker;
  services: JobServices;
  Job: typeof RunningJob;
  judge: OutcomeJudge;
  starting?(attempts: readonly Attempt[]): void;
  record(outcome: Outcome): void;
  slots: Slots;
}

/**
 * One call of a handler, in one slot: a job or a batch. It ends once: when the handler and its
 * writes have ended, or when the grace period after an abort has.
 */
export class Run implements AttemptRun {
  /** Set where wrappers wait for the handler, which they must stop doing when it sleeps. */
  onSuspend?: () => void;
  asyncContext?: AsyncResource;
  /** Its timeout counts from here. */
  slotTakenAt: number;
  hasReturned = false;
  isSettled = false;
  private graceTimer?: NodeJS.Timeout;
  private hasEnded = false;
  private batch?: Batch;
  /** Kept until the end, so that a failure's log can mask their payloads. */
  jobs?: RunningJob[];

  constructor(
    readonly attempts: readonly Attempt[],
    readonly startedAt: number,
    readonly context: RunContext,
  ) {
    this.slotTakenAt = startedAt;
  }

  get isStopping(): boolean {
    return this.context.slots.isStopped || this.context.isStopped === true;
  }

  start(): void {
    const { invoke, services, Job } = this.context;
    this.context.starting?.(this.attempts);
    const jobs = this.attempts.map((attempt) => {
      attempt.run = this;
      attempt.watchDeadline();
      return new Job(attempt, services);
    });
    this.jobs = jobs;
    let returned: unknown;
    try {
      // In a scope of its own, so that an async context that it enters cannot reach the next job.
      this.asyncContext = new AsyncResource('PgQueueJob');
      returned = this.asyncContext.runInAsyncScope(invoke, undefined, jobs, this);
    } catch (error) {
      // Node would track a rejected promise as unhandled, if only for a moment.
      return void Promise.resolve({ error }).then((ending) => this.settle(ending));
    }
    Promise.resolve(returned).then(
      (value) => this.settle({ value }),
      (error: unknown) => this.settle({ error }),
    );
  }

  /** A wrapper may call the handler again, which must not allow a second `completeWith`. */
  batchOf(jobs: readonly BaseJob[]): Batch {
    const ids = new Set(jobs.map(({ id }) => id));
    const attempts = this.attempts.filter(({ id }) => ids.has(id));
    return (this.batch ??= createBatch(attempts, this.context.services));
  }

  abort(reason: PgQueueError): void {
    for (const attempt of this.attempts) attempt.abort(reason);
  }

  /** Called by each attempt that aborts. A batch goes on while any of its jobs is still wanted. */
  attemptAborted(): void {
    if (this.graceTimer || !this.attempts.every((attempt) => attempt.abortReason)) return;
    this.graceTimer = setTimeout(() => this.abandon(), this.context.options.abortGrace);
  }

  /** The job is over for the database, whatever its handler goes on to do. */
  committed(attempt: Attempt, result: StoredResult): void {
    if (attempt.hasOutcome) return;
    const runMs = performance.now() - this.startedAt;
    this.context.record({ attempt, kind: 'completed', runMs, result });
  }

  suspend(isAtOnce = false): void {
    if (this.onSuspend && !isAtOnce) this.onSuspend();
    else if (!this.isSettled) this.settle({ value: undefined });
  }

  leaveSlot(): void {
    this.context.slots.leave(this);
  }

  takeSlot(): boolean {
    return this.hasEnded || this.context.slots.take(this);
  }

  onReturn(): void {
    this.attempts[0]?.workflow?.onReturn();
  }

  /** Stops waiting for an aborted handler. */
  abandon(): void {
    this.end({ value: undefined });
  }

  private settle(ending: Ending): void {
    if (this.isSettled) return this.onReturn();
    this.isSettled = true;
    // It would keep the wrappers' promises, and with them spans and payloads, until the outcome is stored.
    this.onSuspend = undefined;
    let closings: Promise<void>[] | undefined;
    for (const { workflow, failure } of this.attempts) {
      if (workflow)
        (closings ??= []).push(workflow.close(failure ?? ('error' in ending ? ending : undefined)));
    }
    if (closings) void Promise.all(closings).then(() => this.awaitWrites(ending));
    else this.awaitWrites(ending);
  }

  private awaitWrites(ending: Ending): void {
    let writes: Promise<unknown>[] | undefined;
    for (const attempt of this.attempts) {
      if (attempt.hasUnsavedProgress)
        attempt.awaitWrite(this.context.services.progress.flush(attempt));
      if (attempt.linesLogged > 0) attempt.awaitWrite(this.context.services.log.flush(attempt));
      if (attempt.pendingWrites) (writes ??= []).push(attempt.pendingWrites);
    }
    if (writes) void Promise.all(writes).then(() => this.end(ending));
    else this.end(ending);
  }

  private end(ending: Ending): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    if (this.graceTimer) clearTimeout(this.graceTimer);
    const { context, jobs = [] } = this;
    this.jobs = undefined;
    const now = performance.now();
    const isList = context.options.batch && 'value' in ending;
    this.attempts.forEach((attempt, index) => {
      const own = isList ? { value: (ending.value as unknown[] | undefined)?.[index] } : ending;
      const { workflow } = attempt;
      attempt.end();
      if (attempt.hasOutcome) context.judge.noteLateEnding(attempt, own, jobs);
      else context.record(context.judge.decide(attempt, own, now - this.startedAt, jobs));
      // Its claim keeps it for long, and the garbage collector would have to copy this run with it.
      if (!workflow) attempt.run = undefined;
    });
    this.asyncContext = undefined;
    context.slots.ended(this, now);
  }
}
