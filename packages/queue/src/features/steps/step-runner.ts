import {
  type Executor,
  hasCode,
  type Logger,
  parseJson,
  PgQueueError,
  withDeadline,
} from '@pg-queue/common';
import { type BackoffFunction, retryDelay } from '../../model/backoff.js';
import { errorRecord, type ErrorRecord } from '../../model/error-record.js';
import { PermanentError } from '../../model/permanent-error.js';
import type { Attempt } from '../../run/ownership/attempt.js';
import type { JobServices } from '../../run/worker/job-services.js';
import type { JobContext } from '../../run/worker/running-job.js';
import { isInTransaction } from '../../run/worker/scope.js';
import { waitForNextRun } from '../../run/worker/wait.js';
import { saveStepFailure, type StoredStep } from './calls.js';
import { StepFailedError } from './step-failed-error.js';
import type { ParsedStepOptions } from './step-options.js';
import type { StepSaver } from './step-saver.js';
import type { StepLoader } from './stored-steps.js';
import { writeAsOwner } from './write-as-owner.js';

export type Work = (...args: unknown[]) => unknown;

/** What the steps of all of a process's jobs share. */
export interface StepServices {
  saver: StepSaver;
  loader: StepLoader;
  logger: Logger;
  /** The backoff of a queue's handler. */
  backoffOf(queue: string): BackoffFunction;
}

/** Runs the work of one attempt's steps, and stores each one's result or failure. */
export class StepRunner {
  private readonly attempt: Attempt;
  private readonly services: JobServices;
  private readonly payload: unknown;
  /** Errors of steps that have no attempts of their own, and so have stored nothing. */
  private readonly unstoredFailures = new Map<string, unknown>();

  constructor(
    { attempt, services, job }: JobContext,
    private readonly shared: StepServices,
  ) {
    this.attempt = attempt;
    this.services = services;
    this.payload = job.payload;
  }

  /** Gives the result's JSON, or how long until the step's next attempt. */
  async tryOnce(
    name: string,
    work: Work,
    options: ParsedStepOptions,
    failures: number,
  ): Promise<{ value: string | null } | { leftMs: number }> {
    const { attempt } = this;
    if (options.compensate) await this.storeFailures();
    try {
      const value = await this.runAndSave(name, work, options);
      this.unstoredFailures.delete(name);
      return { value };
    } catch (error) {
      // The timeout of a step that has ended the run with a wait is not for the handler to catch.
      if (attempt.sleepMs !== undefined && !isInTransaction()) return waitForNextRun();
      // Neither an abort nor a save that may have committed is a failure of the step.
      if (!attempt.isActive || hasCode(error, 'OUTCOME_UNKNOWN')) throw error;
      if (!hasOwnAttempts(options)) {
        this.unstoredFailures.set(name, error);
        throw error;
      }
      const { queue } = attempt.claim;
      const { maxAttempts = attempt.maxAttempts, backoff = this.shared.backoffOf(queue) } = options;
      const attempts = failures + 1;
      const isLast = attempts >= maxAttempts || hasCode(error, 'PERMANENT_FAILURE');
      const jobs = [{ payload: this.payload }];
      const leftMs = isLast
        ? null
        : retryDelay({ queue, options: { backoff } }, attempts, error, this.shared.logger, jobs);
      const json = await this.saveFailure(name, attempts, error, leftMs);
      if (leftMs === null) throw failedError(name, { json, failures: attempts });
      return { leftMs };
    }
  }

  private runAndSave(name: string, work: Work, options: ParsedStepOptions): Promise<string | null> {
    const { attempt } = this;
    const compensates = options.compensate && true;
    const run = async (manager?: unknown, sql?: Executor): Promise<string | null> => {
      const value = await this.withTimeout(
        name,
        options,
        sql ? work.bind(undefined, manager) : work,
      );
      const result = this.encode(value, name);
      await this.shared.saver.save(attempt, { name, result, sleepMs: null, compensates }, sql);
      return result;
    };
    if (!options.transaction) return run();
    const check = (): void => attempt.assertActive();
    return this.services.transactions.run([attempt], { check, work: run });
  }

  private withTimeout(name: string, { timeout }: ParsedStepOptions, work: Work): unknown {
    if (timeout === undefined) return work();
    const controller = new AbortController();
    const signal = AbortSignal.any([controller.signal, this.attempt.signal]);
    return withDeadline(Promise.resolve(work(signal)), timeout, () => {
      const message = `The step "${name}" ran past its timeout of ${timeout} ms.`;
      const error = new PgQueueError('JOB_TIMEOUT', message);
      controller.abort(error);
      return error;
    });
  }

  /** A replay runs no step, so to reach a compensation it must know which steps before it threw. */
  private async storeFailures(): Promise<void> {
    for (const [name, error] of this.unstoredFailures) {
      await this.saveFailure(name, 0, error, null);
      this.unstoredFailures.delete(name);
    }
  }

  private async saveFailure(
    name: string,
    attempts: number,
    thrown: unknown,
    retryMs: number | null,
  ): Promise<string> {
    const error = JSON.stringify(errorRecord(thrown));
    await writeAsOwner(
      { attempt: this.attempt, database: this.services.database },
      saveStepFailure,
      { name, attempts, error, retryMs },
    );
    return error;
  }

  /** Each retry would repeat the step's effects and fail the same way, so this ends the job. */
  private encode(value: unknown, name: string): string | null {
    try {
      return this.services.encodeResult(value, `The result of the step "${name}"`);
    } catch (error) {
      throw hasCode(error, 'INVALID_RESULT') ? new PermanentError(error.message) : error;
    }
  }
}

export function hasOwnAttempts({ maxAttempts, backoff }: ParsedStepOptions): boolean {
  return maxAttempts !== undefined || backoff !== undefined;
}

/** Made from what is stored, the first time too, so that every run sees the same error. */
export function failedError(
  name: string,
  { json, failures }: Pick<StoredStep, 'json' | 'failures'>,
): Error {
  return new StepFailedError(name, failures as number, parseJson(json as string) as ErrorRecord);
}
