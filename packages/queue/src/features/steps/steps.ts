import {
  callback,
  type Duration,
  duration,
  type Executor,
  hasCode,
  type Logger,
  parseJson,
  performance,
  PgQueueError,
  text,
  withDeadline,
} from '@pg-queue/common';
import { type BackoffFunction, retryDelay } from '../../model/backoff.js';
import { type ErrorRecord, errorRecord } from '../../model/error-record.js';
import { PermanentError } from '../../model/permanent-error.js';
import type { Attempt } from '../../run/ownership/attempt.js';
import { assertDecoded } from '../../run/worker/assert-decoded.js';
import type { JobServices } from '../../run/worker/job-services.js';
import type { JobContext } from '../../run/worker/running-job.js';
import { isInTransaction, scopes } from '../../run/worker/scope.js';
import { waitForNextRun } from '../../run/worker/wait.js';
import { saveStepFailure, type StepKind, type StoredStep } from './calls.js';
import { restoredError, StepFailedError } from './step-failed-error.js';
import { type ParsedStepOptions, stepOptions } from './step-options.js';
import type { StepSaver } from './step-saver.js';
import { type StepLoader, StoredSteps } from './stored-steps.js';
import { type OpenWait, Waits } from './waits.js';
import { writeAsOwner } from './write-as-owner.js';

const MOST_STEPS = 100_000;
const stepName = text(500, 'INVALID_NAME');

type Work = (...args: unknown[]) => unknown;

/** What a wait finds when it looks: its answer and when that came, or how long it may still take. */
export type Looked<T> = { value: T; endedAt?: number } | { leftMs: number | null };

/** Watches a run that only replays stored steps, and starts none. */
export interface Replay {
  /** Called for each call of a job's method. It may refuse it. */
  onCall(kind: StepKind): void;
  /** Called for each stored step. Says whether the handler should go on. */
  onStep(name: string, json: string | null, options: ParsedStepOptions): boolean;
  /** The handler has got as far as the stored steps take it. */
  onQuiet(): void;
}

/** What the steps of all of a process's jobs share. */
export interface StepServices {
  saver: StepSaver;
  loader: StepLoader;
  logger: Logger;
  /** The backoff of a queue's handler. */
  backoffOf(queue: string): BackoffFunction;
}

/** The durable steps and waits of one attempt. */
export class Steps {
  /** Set while the attempt looks for another job's compensations. */
  replay?: Replay;
  private readonly attempt: Attempt;
  private readonly services: JobServices;
  private readonly payload: unknown;
  /** A name used twice would silently skip its second step, as in a loop with a fixed name. */
  private readonly names = new Set<string>();
  /** Errors of steps that have no attempts of their own, and so have stored nothing. */
  private readonly unstoredFailures = new Map<string, unknown>();
  private readonly stored: StoredSteps;
  private readonly waits = new Waits((open) => this.onQuiet(open));

  constructor(
    { attempt, services, job }: JobContext,
    private readonly shared: StepServices,
  ) {
    this.attempt = attempt;
    this.services = services;
    this.payload = job.payload;
    this.stored = new StoredSteps(attempt, shared.loader);
  }

  async run(name: string, work: Work, given?: object): Promise<unknown> {
    const options = given === undefined ? {} : stepOptions(given, 'job.step');
    callback()(work, 'The second argument of job.step');
    if (options.compensate) this.assertMayCompensate();
    if (hasOwnAttempts(options)) this.assertMayWait('job.step with its own attempts');
    const isLate = this.attempt.run?.hasReturned === true;

    const found = await this.underName(name, 'step', options, async (stored) => {
      if (stored && stored.failures === undefined) return { value: stored.json };
      if (stored?.failures && stored.sleepMs === null) throw failedError(name, stored);
      if (this.attempt.compensatesId) {
        if (stored) throw restoredError(parseJson(stored.json as string) as ErrorRecord);
        return { leftMs: null };
      }
      if ((stored?.sleepMs ?? 0) > 0) return { leftMs: stored?.sleepMs ?? 0 };
      return this.tryOnce(name, work, options, stored?.failures ?? 0);
    });
    if ('leftMs' in found) return this.stayOpen(found.leftMs, { parks: false, isLate });
    if (this.replay?.onStep(name, found.value, options) === false) return waitForNextRun();
    // Parsed again, so that the first run sees the same value as a retry.
    return found.value === null ? undefined : parseJson(found.value);
  }

  async sleep(name: string, wait: Duration): Promise<void> {
    const wholeMs = duration()(wait, 'The duration of job.sleep');
    await this.wait(name, 'sleep', async (stored): Promise<Looked<void>> => {
      if (!stored && this.attempt.compensatesId) return { leftMs: null };
      if (!stored)
        await this.shared.saver.save(this.attempt, { name, result: null, sleepMs: wholeMs });
      const leftMs = stored ? (stored.sleepMs ?? 0) : wholeMs;
      return leftMs > 0 ? { leftMs } : { value: undefined, endedAt: stored?.endedAt };
    });
  }

  /** Gives what `look` finds. If that is no answer yet, it never settles, and the run ends once it is quiet. */
  async wait<T>(
    name: string,
    kind: Exclude<StepKind, 'step'>,
    look: (stored: StoredStep | undefined) => Promise<Looked<T>>,
  ): Promise<T> {
    this.assertMayWait(`job.${kind}`);
    const isLate = this.attempt.run?.hasReturned === true;
    const found = await this.underName(name, kind, {}, look);
    if ('leftMs' in found) {
      const parks = kind !== 'sleep';
      if (parks) this.relyOn(name);
      return this.stayOpen(found.leftMs, { parks, isLate });
    }
    await this.waits.inOrder(found.endedAt ?? Number.MAX_VALUE);
    return found.value;
  }

  /** A replay stores nothing, and a step inside a transaction may yet roll back with it. */
  private relyOn(name: string): void {
    const { attempt } = this;
    if (!attempt.compensatesId && !isInTransaction()) (attempt.reliedOn ??= []).push(name);
  }

  private stayOpen(leftMs: number | null, wait: Omit<OpenWait, 'dueAt'>): Promise<never> {
    this.waits.add(leftMs, wait);
    return waitForNextRun();
  }

  private onQuiet(all: readonly OpenWait[]): void {
    const { attempt } = this;
    if (attempt.compensatesId) return this.replay?.onQuiet();
    // A handler that has returned or thrown does not wait for what it has left open.
    const open = all.filter(({ isLate }) => isLate === attempt.run?.hasReturned);
    if (open.length === 0 || attempt.run?.isSettled || attempt.sleepMs !== undefined) return;
    const dueAt = open.reduce((first, wait) => Math.min(first, wait.dueAt), Infinity);
    attempt.sleepMs = Math.max(0, Math.ceil(dueAt - performance.now()));
    attempt.isParked = open.some(({ parks }) => parks);
    attempt.run?.suspend();
  }

  private async tryOnce(
    name: string,
    work: Work,
    options: ParsedStepOptions,
    failures: number,
  ): Promise<Looked<string | null>> {
    const { attempt } = this;
    if (options.compensate) await this.storeFailures();
    try {
      const value = await this.runAndSave(name, work, options);
      if (options.transaction) this.relyOn(name);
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

  private assertMayWait(what: string): void {
    const where = this.attempt.run?.isBatch
      ? 'in a batch handler, whose other jobs would wait too. Use job.snooze'
      : isInTransaction() && 'inside a transaction, which would stay open';
    if (where) throw new PgQueueError('INVALID_STATE', `${what} cannot be called ${where}.`);
  }

  private assertMayCompensate(): void {
    const where = this.attempt.run?.isBatch
      ? 'in a batch handler, which cannot be replayed for one job'
      : (scopes.getStore()?.attempt === this.attempt || isInTransaction()) &&
        'inside another step or a transaction, which a replay does not enter';
    if (where) throw new PgQueueError('INVALID_STATE', `A step cannot have compensate ${where}.`);
  }

  /** Runs `work` with what is stored under a name. If it fails, the name may be tried again. */
  private async underName<T>(
    name: string,
    kind: StepKind,
    { compensate }: ParsedStepOptions,
    work: (stored: StoredStep | undefined) => Promise<Looked<T>>,
  ): Promise<Looked<T>> {
    const { attempt } = this;
    this.replay?.onCall(kind);
    // An open transaction gets to finish, and so do the steps inside it.
    if (attempt.sleepMs !== undefined && !isInTransaction()) return waitForNextRun();
    // The run would not wait for this step, and what is not stored is never undone.
    if (compensate && attempt.run?.isSettled && attempt.isActive) return waitForNextRun();
    this.reserve(name);
    const outer = scopes.getStore();
    const endWork = this.waits.begin(kind === 'step' ? 'steps' : 'waits');
    let endWrite: (() => void) | undefined;
    if (compensate) attempt.awaitWrite(new Promise<void>((resolve) => (endWrite = resolve)));
    const end = (): void => {
      endWork();
      endWrite?.();
    };
    const onWait = (): void => {
      end();
      outer?.onWait?.();
    };
    try {
      const stored = await this.stored.take(name);
      if (stored) assertDecoded(attempt, stored.json, `The step "${name}"`);
      if (stored && stored.kind !== kind) {
        throw new PgQueueError(
          'INVALID_NAME',
          `The step name "${name}" is stored for job.${stored.kind}, but this run uses it for job.${kind}. Give the new one its own name.`,
        );
      }
      const scope = { attempt, transaction: outer?.transaction, commitsApart: true, onWait };
      return await scopes.run(scope, work, stored);
    } catch (error) {
      this.names.delete(name);
      this.stored.markUncertain(name);
      throw error;
    } finally {
      end();
    }
  }

  private reserve(name: string): void {
    stepName(name, 'A step name');
    this.attempt.assertActive();
    if (this.names.has(name)) {
      throw new PgQueueError(
        'INVALID_NAME',
        `The step name "${name}" is used twice. Give each step its own.`,
      );
    }
    if (this.names.size >= MOST_STEPS) {
      throw new PermanentError(
        `The step "${name}" is past the limit of ${MOST_STEPS} steps in a job.`,
      );
    }
    this.names.add(name);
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

function hasOwnAttempts({ maxAttempts, backoff }: ParsedStepOptions): boolean {
  return maxAttempts !== undefined || backoff !== undefined;
}

/** Made from what is stored, the first time too, so that every run sees the same error. */
function failedError(
  name: string,
  { json, failures }: Pick<StoredStep, 'json' | 'failures'>,
): Error {
  return new StepFailedError(name, failures as number, parseJson(json as string) as ErrorRecord);
}
