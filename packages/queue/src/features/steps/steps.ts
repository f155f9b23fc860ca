import {
  callback,
  type Duration,
  duration,
  parseJson,
  performance,
  PgQueueError,
  text,
} from '@pg-queue/common';
import type { ErrorRecord } from '../../model/error-record.js';
import { PermanentError } from '../../model/permanent-error.js';
import type { Attempt } from '../../run/ownership/attempt.js';
import { assertDecoded } from '../../run/worker/assert-decoded.js';
import { repeatsOf } from '../../run/worker/repeated-calls.js';
import type { JobContext } from '../../run/worker/running-job.js';
import { isInTransaction, scopes } from '../../run/worker/scope.js';
import { waitForNextRun } from '../../run/worker/wait.js';
import type { StepKind, StoredStep } from './calls.js';
import { restoredError } from './step-failed-error.js';
import { type ParsedStepOptions, stepOptions } from './step-options.js';
import {
  failedError,
  hasOwnAttempts,
  StepRunner,
  type StepServices,
  type Work,
} from './step-runner.js';
import { StoredSteps } from './stored-steps.js';
import { type OpenWait, Waits } from './waits.js';

const MOST_STEPS = 100_000;
const stepName = text(500, 'INVALID_NAME');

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

/** The durable steps and waits of one attempt. */
export class Steps {
  /** Set while the attempt looks for another job's compensations. */
  replay?: Replay;
  private readonly attempt: Attempt;
  private readonly runner: StepRunner;
  /**
   * A name used twice would silently skip its second step, as in a loop with a fixed name. A wrapper may
   * call the handler again, so each name has the call that finished it, or Infinity until then.
   */
  private readonly names = new Map<string, number>();
  private readonly stored: StoredSteps;
  private readonly waits = new Waits((open) => this.onQuiet(open));

  constructor(
    private readonly context: JobContext,
    private readonly shared: StepServices,
  ) {
    this.attempt = context.attempt;
    this.runner = new StepRunner(context, shared);
    this.stored = new StoredSteps(context.attempt, shared.loader);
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
      const tried = await this.runner.tryOnce(name, work, options, stored?.failures ?? 0);
      if (options.transaction && 'value' in tried) this.relyOn(name);
      return tried;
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
    const call = repeatsOf(this.context.job);
    this.reserve(name, call);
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
      const found = await scopes.run(scope, work, stored);
      if ('value' in found) this.names.set(name, call);
      return found;
    } catch (error) {
      this.names.delete(name);
      this.stored.markUncertain(name);
      throw error;
    } finally {
      end();
    }
  }

  private reserve(name: string, call: number): void {
    stepName(name, 'A step name');
    this.attempt.assertActive();
    const finishedIn = this.names.get(name);
    if (finishedIn !== undefined && finishedIn >= call) {
      throw new PgQueueError(
        'INVALID_NAME',
        `The step name "${name}" is used twice. Give each step its own.`,
      );
    }
    if (finishedIn !== undefined) this.stored.markUncertain(name);
    else if (this.names.size >= MOST_STEPS) {
      throw new PermanentError(
        `The step "${name}" is past the limit of ${MOST_STEPS} steps in a job.`,
      );
    }
    this.names.set(name, Infinity);
  }
}
