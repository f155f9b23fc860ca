import {
  callback,
  type Duration,
  duration,
  type Executor,
  flag,
  hasCode,
  parseJson,
  parseOptions,
  PgQueueError,
  text,
} from '@pg-queue/common';
import { PermanentError } from '../../model/permanent-error.js';
import type { Attempt } from '../../run/ownership/attempt.js';
import type { JobServices } from '../../run/worker/job-services.js';
import { isInTransaction, scopes } from '../../run/worker/scope.js';
import { waitForNextRun } from '../../run/worker/wait.js';
import type { StoredStep } from './calls.js';
import type { StepSaver } from './step-saver.js';
import { StoredSteps } from './stored-steps.js';

const MOST_STEPS = 100_000;
const stepName = text(500, 'INVALID_NAME');

/** The durable steps of one attempt. */
export class Steps {
  /** A name used twice would silently skip its second step, as in a loop with a fixed name. */
  private readonly names = new Set<string>();
  /** Each resolves when its step has ended or has begun to wait. */
  private readonly underWay = new Set<Promise<unknown>>();
  private readonly stored: StoredSteps;

  constructor(
    private readonly attempt: Attempt,
    private readonly services: JobServices,
    private readonly saver: StepSaver,
  ) {
    this.stored = new StoredSteps(attempt, services.database);
  }

  async run<T>(
    name: string,
    work: (manager: never) => T | Promise<T>,
    options?: object,
  ): Promise<T> {
    const { transaction } = parseOptions(options, { transaction: flag }, 'job.step');
    callback()(work, 'The second argument of job.step');
    const runAndSave = async (manager?: unknown, sql?: Executor): Promise<string | null> => {
      const json = this.encode(await work(manager as never), name);
      await this.saver.save(this.attempt, { name, result: json, sleepMs: null }, sql);
      return json;
    };
    const json = await this.underName(name, async (stored) => {
      if (stored) return stored.json;
      if (!transaction) return runAndSave();
      const check = (): void => this.attempt.assertActive();
      return this.services.transactions.run([this.attempt], { check, work: runAndSave });
    });
    // Parsed again, so that the first run sees the same value as a retry.
    return (json === null ? undefined : parseJson(json)) as T;
  }

  async sleep(name: string, wait: Duration): Promise<void> {
    const { attempt } = this;
    const wholeMs = duration()(wait, 'The duration of job.sleep');
    this.assertMaySleep();
    const leftMs = await this.underName(name, async (stored) => {
      if (stored) return stored.sleepMs ?? 0;
      await this.saver.save(attempt, { name, result: null, sleepMs: wholeMs });
      return wholeMs;
    });
    if (leftMs <= 0) return;
    attempt.sleepMs = Math.min(leftMs, attempt.sleepMs ?? leftMs);
    // Steps that run beside the sleep get to finish, or they would run again after it.
    attempt.awaitWrite(Promise.allSettled(this.underWay));
    attempt.run?.suspend();
    return waitForNextRun();
  }

  private assertMaySleep(): void {
    const where = this.attempt.run?.isBatch
      ? 'in a batch handler, whose other jobs would wait too. Use job.snooze'
      : isInTransaction() && 'inside a transaction, which would stay open';
    if (where) throw new PgQueueError('INVALID_STATE', `job.sleep cannot be called ${where}.`);
  }

  /** Runs `work` with what is stored under a name. If it fails, the name may be tried again. */
  private async underName<T>(
    name: string,
    work: (stored: StoredStep | undefined) => Promise<T>,
  ): Promise<T> {
    // An open transaction gets to finish, and so do the steps inside it.
    if (this.attempt.sleepMs !== undefined && !isInTransaction()) return waitForNextRun();
    this.reserve(name);
    const outer = scopes.getStore();
    let stopWaiting!: () => void;
    const working = new Promise<void>((resolve) => (stopWaiting = resolve));
    const onWait = (): void => {
      stopWaiting();
      outer?.onWait?.();
    };
    this.underWay.add(working);
    try {
      const stored = await this.stored.take(name);
      const scope = { transaction: outer?.transaction, commitsApart: true, onWait };
      return await scopes.run(scope, work, stored);
    } catch (error) {
      this.names.delete(name);
      this.stored.markUncertain(name);
      throw error;
    } finally {
      this.underWay.delete(working);
      stopWaiting();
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
