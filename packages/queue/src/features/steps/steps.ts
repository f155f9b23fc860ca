import { AsyncResource } from 'node:async_hooks';
import { createHash } from 'node:crypto';
import { types } from 'node:util';
import {
  callback,
  decodeRichJson,
  type Duration,
  duration,
  type Executor,
  flag,
  hasCode,
  list,
  MAX_TIMER_MS,
  messageOf,
  parseJson,
  parseOptions,
  PgQueueError,
  type Rule,
  settlesWithin,
  shape,
  text,
  warnOnce,
  withDeadline,
} from '@pg-queue/common';
import { type Backoff, backoff, retryDelay } from '../../model/backoff.js';
import { maxAttemptsCheck } from '../../model/handler-options.js';
import { PermanentError } from '../../model/permanent-error.js';
import type { IsMethod } from '../../model/queue-definition.js';
import { isPgResult } from '../../model/stored-result.js';
import { isInTransaction, scopes } from '../../run/worker/scope.js';
import type { Answer, Entry } from './entry.js';
import type {
  DeployOptions,
  StepAnswer,
  StepAttempt,
  StepFailure,
  StepRequest,
  WaitRequest,
} from './journal-calls.js';
import { relyOn } from './journal-table.js';
import {
  type ErrorClass,
  restoreError,
  StepFailedError,
  storeError,
  unlistedClassOf,
} from './stored-error.js';
import type { Workflow } from './workflow.js';

/** The last argument of a step's function, and of its `compensate`. */
export interface StepContext {
  /** For other services' idempotency keys. All attempts at the step share it, and no other step or job has it. */
  readonly idempotencyKey: string;
  /** Aborts at the step's `timeout`, when `job.signal` does, or when the job completes without it. */
  readonly signal: AbortSignal;
  /** Counts from 1. */
  readonly attempt: number;
}

/** A step's result as it comes back. An instance of a class becomes what its `toJSON` gives, or loses its methods. */
export type Replayed<T> = unknown extends T
  ? T
  : T extends string | number | boolean | bigint | null | undefined | void | Date
    ? T
    : T extends Uint8Array
      ? Buffer
      : T extends ReadonlyMap<infer Key, infer Value>
        ? Map<Replayed<Key>, Replayed<Value>>
        : T extends ReadonlySet<infer Member>
          ? Set<Replayed<Member>>
          : T extends { toJSON(): infer Json }
            ? Replayed<Json>
            : T extends readonly unknown[]
              ? { [Index in keyof T]: Replayed<T[Index]> }
              : {
                  [Key in keyof T as IsMethod<T[Key]> extends true ? never : Key]: Replayed<T[Key]>;
                };

/** The options of `job.step`. */
export interface StepOptions<Result = unknown, Rest extends unknown[] = []> extends DeployOptions {
  /** Undoes the step if its job dies or is cancelled. It runs at least once, in a later run. */
  compensate?: (result: Result, ...rest: [...Rest, step: StepContext]) => unknown;
  /** Error classes for a replay to give back. Needed only for one that does not `extend Error`, or whose methods a `catch` calls before any `instanceof`. */
  errors?: readonly ErrorClass[];
  /** Gives the step attempts of its own, which use none of the job's. After the last it throws a `StepFailedError`. */
  maxAttempts?: number;
  /** The wait between the step's own attempts. Default: the handler's. */
  backoff?: Backoff;
  /** Fails an attempt at the step that takes longer, and aborts its signal. */
  timeout?: Duration;
}

type Trouble = Pick<StepFailure, 'isUnknown' | 'rest'>;
type Work = (...args: unknown[]) => unknown;

export const stepName = text(500, 'INVALID_NAME');

export const DEPLOY_RULES = {
  added: flag,
  besides: list('names', stepName),
  renamedFrom: stepName,
};

const stepOptions = shape({
  ...DEPLOY_RULES,
  transaction: flag,
  compensate: callback<Work>(),
  errors: list('classes', callback() as Rule<unknown>) as Rule<ErrorClass[]>,
  maxAttempts: maxAttemptsCheck.rule,
  backoff,
  timeout: duration(1, MAX_TIMER_MS),
});

/** Grows with each row that the transaction writes, by whatever library. Null if the server does not count. */
const ROWS_WRITTEN = `select coalesce(sum(n_tup_ins + n_tup_upd + n_tup_del), 0) from pg_stat_xact_user_tables
  having current_setting('track_counts')::boolean`;

const UNSET_VARIABLE = /^ReferenceError|^TypeError: Cannot .*undefined/;

/** One call of `job.step`. */
export class Step implements StepRequest {
  readonly kind = 'step';
  readonly within?: object;
  readonly added?: boolean;
  readonly besides?: string[];
  readonly renamedFrom?: string;
  readonly isTransactional?: boolean;
  readonly undo?: StepRequest['undo'];
  readonly retryMs?: StepRequest['retryMs'];
  private readonly options: ReturnType<typeof stepOptions>;
  /** The journal may start it later, from another branch of the handler. */
  private readonly caller = new AsyncResource('PgQueueStep');
  private context?: LazyContext;
  private unlistedClass?: string;

  constructor(
    private readonly workflow: Workflow,
    readonly name: string,
    private readonly work: Work,
    given?: object,
  ) {
    stepName(name, 'A step name');
    const options = (this.options = given === undefined ? {} : stepOptions(given, 'job.step'));
    callback()(work, 'The second argument of job.step');
    this.within = workflow.within();
    this.added = options.added;
    this.besides = options.besides;
    this.renamedFrom = options.renamedFrom;
    this.isTransactional = options.transaction;
    if (options.compensate) {
      workflow.assertMayCompensate();
      this.undo = (entry, mark) => this.compensate(entry, mark);
    }
    if (options.maxAttempts !== undefined || options.backoff !== undefined) {
      workflow.assertMayWait('job.step with its own attempts');
      this.retryMs = (failures, error) => this.delayAfter(failures, error);
    }
  }

  resultOf({ result, isRaw }: Entry): unknown {
    if (result == null) return undefined;
    return isRaw ? parseJson(result) : decodeRichJson(result);
  }

  errorOf(entry: Entry): { error: unknown; isInexact: boolean } {
    const { error, message, isInexact } = restoreError(
      entry.error!,
      this.workflow,
      this.options.errors,
    );
    if (!this.retryMs || !entry.failures) return { error, isInexact };
    return { error: new StepFailedError(this.name, entry.failures, message, error), isInexact };
  }

  run(attempt: StepAttempt): Promise<StepAnswer | StepFailure> {
    return this.caller.runInAsyncScope(() =>
      this.isTransactional ? this.inTransaction(attempt) : this.alone(attempt),
    );
  }

  onStand(): void {
    const { shared, context } = this.workflow;
    if (!this.unlistedClass) return;
    warnOnce(
      shared.logger,
      `A job of "${context.job.queue}" has gone on after a step threw an error of the class ${this.unlistedClass}, which does not extend Error. Unless the step lists it in its errors, a replay in another process gets no instanceof it.`,
    );
  }

  mayHaveStopped(): boolean {
    return this.workflow.context.attempt.hasSignal;
  }

  dismiss(): void {
    const message = `The step "${this.name}" has lost a race, and its job has ended.`;
    this.context?.abort(new PgQueueError('JOB_LOST', message));
  }

  private async alone(attempt: StepAttempt): Promise<StepAnswer | StepFailure> {
    const trouble: Trouble = {};
    try {
      const around = isInTransaction() ? scopes.getStore()?.transaction?.sql : undefined;
      const before = around && (await around.query(ROWS_WRITTEN));
      const value = await this.callWork(attempt, trouble);
      trouble.isUnknown = true;
      if (!around) return this.encode(value);
      // If the transaction has failed meanwhile, or nothing is counted, the step may have written.
      const after = await around.query(ROWS_WRITTEN).catch(() => null);
      return { ...this.encode(value), mayRollBack: after === null || after !== before };
    } catch (error) {
      return this.failure(error, trouble);
    }
  }

  private async inTransaction(attempt: StepAttempt): Promise<Answer | StepFailure> {
    const { attempt: owner, services } = this.workflow.context;
    const trouble: Trouble = {};
    const check = (): void => owner.assertActive();
    const { reliedOn } = owner;
    const work = async (manager: unknown, sql: Executor): Promise<Answer> => {
      const answer = this.encode(await this.callWork(attempt, trouble, manager));
      check();
      const via = { sql, reliedOn, readsApart: services.transactions.readsApart };
      await this.workflow.shared.table.append(owner, [attempt.seal(answer)], via);
      return answer;
    };
    try {
      const answer = await services.transactions.run([owner], { check, work });
      // One inside a transaction may yet roll back with it.
      if (!this.within) relyOn(owner, attempt.entry.name, reliedOn);
      return answer;
    } catch (error) {
      // Its entry may have committed, which only the next attempt can see.
      if (hasCode(error, 'OUTCOME_UNKNOWN')) throw error;
      return this.failure(error, trouble);
    }
  }

  private failure(error: unknown, trouble: Trouble): StepFailure {
    this.workflow.watchAttempt();
    this.unlistedClass = unlistedClassOf(error, this.options.errors);
    return { error, json: storeError(error, this.options.errors), ...trouble };
  }

  private callWork(step: StepAttempt, trouble: Trouble, ...manager: unknown[]): unknown {
    const context = (this.context = new LazyContext(this.workflow, step.entry, step.number));
    const { attempt } = this.workflow.context;
    const transaction = scopes.getStore()?.transaction;
    const scope = { attempt, step, transaction, commitsApart: !this.isTransactional };
    const work = (): unknown => scopes.run(scope, this.work, ...manager, context);
    const { asAmbient } = this.workflow.context.services.transactions.host;
    const working =
      asAmbient && transaction && scope.commitsApart ? asAmbient(undefined, work) : work();
    return this.options.timeout ? this.inTime(working, context, trouble) : working;
  }

  private inTime(returned: unknown, context: LazyContext, trouble: Trouble): Promise<unknown> {
    const { timeout = 0 } = this.options;
    const working = Promise.resolve(returned);
    return withDeadline(working, timeout, () => {
      const message = `The step "${this.name}" ran past its timeout of ${timeout} ms.`;
      const error = new PgQueueError('JOB_TIMEOUT', message);
      context.abort(error);
      trouble.isUnknown = true;
      trouble.rest = settlesWithin(working, this.workflow.options.abortGrace)
        .then(async (hasEnded) =>
          hasEnded && !this.isTransactional ? this.encode(await working) : undefined,
        )
        .catch(() => undefined);
      return error;
    });
  }

  /** Each retry would repeat the step's effects and fail the same way, so a refusal ends the job. */
  private encode(value: unknown): Answer {
    if (isPgResult(value)) {
      const { command, rowCount, oid, rows, fields } = value;
      value = { command, rowCount, oid, rows, fields };
    }
    try {
      return { result: this.workflow.encode(value, `The result of the step "${this.name}"`) };
    } catch (error) {
      throw new PermanentError((error as Error).message);
    }
  }

  private delayAfter(failures: number, error: unknown): number | undefined {
    const { context, shared } = this.workflow;
    const { maxAttempts = context.attempt.maxAttempts, backoff = context.attempt.backoff } =
      this.options;
    if (failures >= maxAttempts || hasCode(error, 'PERMANENT_FAILURE')) return undefined;
    const handler = { queue: context.job.queue, backoff };
    return retryDelay(handler, failures, error, shared.logger, [context.job]);
  }

  private async compensate(entry: Entry, mark: (via?: Executor) => Promise<void>): Promise<void> {
    const { workflow } = this;
    const context = new LazyContext(workflow, entry, workflow.context.attempt.number);
    const undo = async (...manager: unknown[]): Promise<void> => {
      try {
        await this.options.compensate?.(this.resultOf(entry), ...manager, context);
      } catch (error) {
        if (!types.isNativeError(error) || !UNSET_VARIABLE.test(String(error))) throw error;
        const message = `The compensate of the step "${this.name}" failed: ${messageOf(error)}. Take the step's result from its first argument, which is undefined if the outcome is unknown. A variable of the handler may not be set.`;
        throw new PgQueueError('INVALID_STATE', message, { cause: error });
      }
    };
    if (!this.isTransactional) return undo().then(() => mark());
    const { attempt, services } = workflow.context;
    const work = async (manager: unknown, sql: Executor): Promise<void> => {
      await undo(manager);
      await mark(sql);
    };
    return services.transactions.run([attempt], { check: () => attempt.assertActive(), work });
  }
}

/** Most steps look at neither the key nor the signal, and each costs more than a quick step does. */
export class LazyContext implements StepContext {
  declare readonly idempotencyKey: string;
  declare readonly signal: AbortSignal;
  readonly #workflow: Workflow;
  readonly #name: string;
  #controller?: AbortController;
  #signal?: AbortSignal;

  /** Own members, so that spreading the context keeps them. */
  static readonly #members: PropertyDescriptorMap & ThisType<LazyContext> = {
    idempotencyKey: {
      enumerable: true,
      get(this: LazyContext) {
        const digest = createHash('sha256').update(this.#name).digest('hex');
        return `${this.#workflow.context.job.idempotencyKey}-${digest.slice(0, 16)}`;
      },
    },
    signal: {
      enumerable: true,
      get(this: LazyContext) {
        const { signal } = (this.#controller ??= new AbortController());
        return (this.#signal ??= this.#workflow.signalWith(signal));
      },
    },
  };

  constructor(
    workflow: Workflow,
    entry: Entry,
    readonly attempt: number,
  ) {
    this.#workflow = workflow;
    this.#name = entry.keyName ?? entry.name;
    Object.defineProperties(this, LazyContext.#members);
  }

  abort(reason: PgQueueError): void {
    (this.#controller ??= new AbortController()).abort(reason);
  }
}

const anyDuration = duration();

/** A wait's length. A time in the past is no wait. */
export const waitLength: Rule<number> = (value, name) =>
  anyDuration(typeof value === 'number' ? Math.max(0, value) : value, name);

export function sleep(
  workflow: Workflow,
  name: string,
  wait: Duration,
  options?: object,
): WaitRequest {
  return workflow.wait({
    ...parseOptions(options, DEPLOY_RULES, 'job.sleep'),
    kind: 'sleep',
    name,
    begin: () => ({ waitMs: waitLength(wait, 'The duration of job.sleep') }),
    resultOf: () => undefined,
  });
}
