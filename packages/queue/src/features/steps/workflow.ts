import { AsyncResource } from 'node:async_hooks';
import { setTimeout as delay } from 'node:timers/promises';
import {
  clearTimeout,
  encodeRichJson,
  type Executor,
  hasCode,
  type Logger,
  messageOf,
  performance,
  PgQueueError,
  setImmediate,
  setTimeout,
} from '@pg-queue/common';
import type { EngineSettings } from '../../model/engine-options.js';
import type { HandlerSettings } from '../../model/handler-options.js';
import { type Attempt, type AttemptWorkflow, describe } from '../../run/ownership/attempt.js';
import { repeatsOf } from '../../run/worker/repeated-calls.js';
import type { JobContext } from '../../run/worker/running-job.js';
import { isInTransaction, scopes } from '../../run/worker/scope.js';
import { enclosingLocks } from '../locks/locks.js';
import { rouseJob, type Unread } from './calls.js';
import { type Change, copyOf, type Entry } from './entry.js';
import type { HeldJobs } from './held-jobs.js';
import type { CallRequest, JournalHost, Mismatch, WaitRequest } from './journal-calls.js';
import type { JournalTable } from './journal-table.js';
import { Journal } from './journal.js';
import { stepName } from './steps.js';
import { forgetErrorsOf, restoreError, storeError } from './stored-error.js';

/** The note of how long a run must stay before it parks; see rouse_job. */
const PATIENCE = '\x1fpatience';
/** Marks the name of a wait in `reliedOn`. */
const WAIT = '\x1fwait ';
/** A longer journal costs more to replay, so its run stays longer for a wait that may end. */
const LINGER = { perEntryMs: 5, mostMs: 2000 };
/** A run that has gone on this long parks at its next wait, so that a pause or a deploy takes hold. */
const LONGEST_STAY_MS = 10_000;
const ROUSE_AGAIN_MS = 50;

/** The runs whose turns end together share one immediate, since one for each would slow every step. */
const turnEnds: (() => void)[] = [];

function endTurns(): void {
  for (const callback of turnEnds.splice(0)) callback();
}

/** What the workflows of all of a process's jobs share. */
export interface WorkflowServices {
  settings: EngineSettings;
  logger: Logger;
  table: JournalTable;
  held: HeldJobs;
  /** A journal's own work belongs to no branch of a handler, and to none of its transactions. */
  scope: AsyncResource;
  /** The runs that would hear of an answer, by their jobs' ids. */
  listening: Map<string, Workflow>;
}

/** Joins one attempt to its journal: to the database, the clock, its slot and the end of its run. */
export class Workflow implements JournalHost, AttemptWorkflow {
  journal: Journal;
  /** Set inside a step's `compensate`, where no call is allowed. */
  isInsideUndo?: () => boolean;
  /** What came with the journal. It serves only the first look for a message, as none was taken before that. */
  unread?: Unread | null;
  private readonly attempt: Attempt;
  private readonly startedAt: number;
  private repeats: number;
  private hasRoused = false;
  /** The waits that it has parked in. */
  private awaited: string[] = [];

  constructor(
    readonly context: JobContext,
    readonly options: HandlerSettings,
    readonly shared: WorkflowServices,
  ) {
    const attempt = (this.attempt = context.attempt);
    attempt.workflow = this;
    this.startedAt =
      this.now() - (performance.now() - (attempt.run?.startedAt ?? performance.now()));
    this.repeats = repeatsOf(context.job);
    this.journal = this.open();
  }

  /** Gives the outcome of the call that `make` describes, or rejects with what `make` throws. */
  call(make: () => CallRequest): Promise<unknown> {
    try {
      const request = make();
      if (this.isInsideUndo?.()) {
        const message = `job.${request.kind} cannot be called inside compensate.`;
        throw new PgQueueError('INVALID_STATE', message);
      }
      if (enclosingLocks().length > 0) {
        const message = `job.${request.kind} cannot be called inside locks.run, since a run that parks would keep the lock. Take it inside a step.`;
        throw new PgQueueError('INVALID_STATE', message);
      }
      if (this.attempt.sleepMs === undefined || request.within) this.attempt.assertActive();
      if (repeatsOf(this.context.job) > this.repeats && !request.within) this.startOver();
      if ('look' in request) this.shared.listening.set(this.attempt.id, this);
      return this.journal.call(request);
    } catch (error) {
      const refused = Promise.reject(error as Error);
      // A branch that goes on after its attempt has nobody left to catch this.
      if (!this.attempt.isActive) refused.catch(() => undefined);
      return refused;
    }
  }

  /** What `begin` throws is the call's failure, unless the database or the job is gone. */
  wait(request: Omit<WaitRequest, 'errorOf'>): WaitRequest {
    stepName(request.name, 'A step name');
    this.assertMayWait(`job.${request.kind}`);
    const caller = new AsyncResource('PgQueueWait');
    const begin: WaitRequest['begin'] = async (entry) => {
      try {
        return await caller.runInAsyncScope(request.begin, undefined, entry);
      } catch (error) {
        const isOurs = error instanceof PgQueueError;
        if (isOurs && /^(DATABASE|POOL|OUTCOME|JOB)_/.test(error.code)) throw error;
        return { error, json: storeError(error) };
      }
    };
    const errorOf: WaitRequest['errorOf'] = ({ error }) => restoreError(error!, this);
    return { ...request, within: this.within(), begin, errorOf };
  }

  /** The step or the transaction that the running code is inside. */
  within(): object | undefined {
    const scope = scopes.getStore();
    if (scope?.attempt === this.attempt) return scope.step;
    return isInTransaction() ? scope?.transaction : undefined;
  }

  assertMayWait(what: string): void {
    const where = this.options.batch
      ? 'in a batch handler, whose other jobs would wait too. Use job.snooze'
      : isInTransaction() && 'inside a transaction, which would stay open';
    if (where) throw new PgQueueError('INVALID_STATE', `${what} cannot be called ${where}.`);
  }

  assertMayCompensate(): void {
    const where = this.options.batch
      ? 'in a batch handler, which cannot be replayed for one job'
      : this.within() && 'inside another step or a transaction, which a replay does not enter';
    if (where) throw new PgQueueError('INVALID_STATE', `A step cannot have compensate ${where}.`);
  }

  /** Rich JSON, or null for `undefined`. */
  encode(value: unknown, subject: string): string | null {
    if (value === undefined) return null;
    const json = encodeRichJson(value, { subject, maxBytes: this.shared.settings.maxPayloadBytes });
    return this.context.services.database.charset.escape(json);
  }

  signalWith(own: AbortSignal): AbortSignal {
    const { attempt, services, job } = this.context;
    return services.guardedSignal(attempt, [job], AbortSignal.any([own, job.signal]));
  }

  markUndone(entries: Entry[], sql?: Executor): Promise<void> {
    const remarks = { isMoved: true, outlastsCancel: true };
    const changes = entries.map((entry) => copyOf({ ...entry, compensation: 'done' }, remarks));
    return this.shared.table.append(this.attempt, changes, sql && { sql });
  }

  private open(before?: Promise<void>): Journal {
    const { attempt, shared } = this;
    const store = {
      append: (changes: Change[]) => shared.table.append(attempt, changes),
      load: async (): Promise<Entry[]> => {
        if (before) await before;
        const { entries, unread } = await shared.table.load(attempt, !before);
        this.unread = unread;
        const patienceMs = entries.find(({ name }) => name === PATIENCE)?.lagMs;
        if (patienceMs) journal.stayUntil = this.startedAt + patienceMs;
        if (entries.some(({ error }) => error)) this.watchAttempt();
        return entries;
      },
    };
    const isUnordered = before !== undefined || this.options.batch !== undefined;
    const options = { isUndoing: attempt.compensatesId !== undefined, isUnordered };
    const journal = shared.scope.runInAsyncScope(
      () => new Journal(store, this, options, this.startedAt),
    );
    return journal;
  }

  /** For a job with a failed step. Other jobs are spared the getter. */
  watchAttempt(): void {
    const { job } = this.context;
    if (Object.getOwnPropertyDescriptor(job, 'attempt')?.get) return;
    const { attempt } = job;
    const get = (): number => ((this.journal.failures.knowsAttempt = true), attempt);
    Object.defineProperty(job, 'attempt', { get });
  }

  /** A wrapper calls the handler again. Its own steps, which came first, will not be called again. */
  private startOver(): void {
    this.repeats = repeatsOf(this.context.job);
    if (!this.attempt.compensatesId) this.journal = this.open(this.journal.close(undefined, false));
  }

  // What the run asks

  async close(failure?: { error: unknown }): Promise<void> {
    const { attempt } = this;
    this.stopListening();
    const isFinal = attempt.isLast || hasCode(failure?.error, 'PERMANENT_FAILURE');
    const isComplete = !failure && !attempt.abortReason && attempt.snoozeMs === undefined;
    await this.journal.close(failure && { ...failure, isFinal }, isComplete);
    // The handler's `backoff` may yet test the error.
    this.afterTurn(() => forgetErrorsOf(this));
    if (attempt.isParked)
      attempt.reliedOn = [...(attempt.reliedOn ?? []), ...this.awaited.map((wait) => WAIT + wait)];
  }

  onAbort(reason: PgQueueError): void {
    this.stopListening();
    forgetErrorsOf(this);
    this.journal.abort(reason);
  }

  private stopListening(): void {
    const { listening } = this.shared;
    if (listening.get(this.attempt.id) === this) listening.delete(this.attempt.id);
  }

  onReturn(): void {
    this.journal.onReturn();
  }

  advance(): void {
    this.afterTurn(() => this.journal.advance());
  }

  /**
   * The handler was not only waiting when its run ended, but also awaiting something plain. So the job is
   * made due, and its next run stays for longer than that took.
   */
  onLateCall(isReturn = false): void {
    const { attempt } = this;
    if (this.hasRoused || attempt.sleepMs === undefined || attempt.abortReason) return;
    // This may instead be a wrapper's step after `next`, which would come again after any wait.
    const isWrapper = !isReturn && attempt.run?.isSettled === false;
    if (isWrapper) attempt.run?.suspend(true);
    if (isWrapper && this.journal.stayUntil > 0) return;
    this.hasRoused = true;
    this.rouse(Math.ceil(2 * (this.now() - this.startedAt))).catch((error: unknown) => {
      const what = `${describe(attempt)} went on after its run had ended, and could not be made due`;
      this.shared.logger.warn(`${what}: ${messageOf(error)}`);
    });
  }

  private async rouse(patienceMs: number): Promise<void> {
    const { id, claim } = this.attempt;
    const args = { process: claim.term.processId, ticket: claim.ticket, id, patienceMs };
    while (!(await this.context.services.database.call(rouseJob, args)))
      await delay(ROUSE_AGAIN_MS, undefined, { ref: false });
  }

  // What the journal asks

  now(): number {
    return this.attempt.claim.now();
  }

  afterTurn(callback: () => void): void {
    if (turnEnds.push(callback) === 1)
      this.shared.scope.runInAsyncScope(setImmediate, undefined, endTurns);
  }

  setTimer(callback: () => void, ms: number): () => void {
    const timer = this.shared.scope.runInAsyncScope(() =>
      setTimeout(callback, Math.min(Math.ceil(ms), 60_000)),
    );
    return () => clearTimeout(timer);
  }

  phase(): unknown {
    return this.attempt.run?.hasReturned;
  }

  linger(entries: number): { leastMs: number; mostMs: number } {
    const { run, claim } = this.attempt;
    const { lingerMs } = this.shared.settings;
    // While it lingers, it counts as running under a concurrency limit.
    const share = claim.wakes === 'everywhere' ? 0.1 : 1;
    const leastMs = share * lingerMs;
    if (run?.isStopping) this.journal.stayUntil = Math.min(this.journal.stayUntil, 1);
    const mayStay =
      lingerMs > 0 && !run?.isStopping && this.now() < this.startedAt + LONGEST_STAY_MS;
    const extraMs = mayStay ? share * Math.min(LINGER.mostMs, entries * LINGER.perEntryMs) : 0;
    return { leastMs, mostMs: leastMs + extraMs };
  }

  isBusy(): boolean {
    return this.attempt.completion === 'pending';
  }

  leaveSlot(): void {
    this.attempt.run?.leaveSlot();
  }

  takeSlot(): boolean {
    return this.attempt.run?.takeSlot() ?? true;
  }

  park(ms: number, awaited: string[]): void {
    const { attempt, journal } = this;
    // A shutdown has cut short the stay that an earlier run asked for.
    const patienceMs = journal.entries.get(PATIENCE)?.lagMs ?? 0;
    attempt.sleepMs = this.now() < this.startedAt + patienceMs ? 0 : Math.ceil(ms);
    attempt.isParked = awaited.length > 0;
    this.awaited = awaited;
    attempt.run?.suspend();
  }

  hold(mismatch: Mismatch): void {
    this.attempt.sleepMs = this.shared.held.add(this.attempt, this.journal, mismatch);
    this.attempt.run?.suspend();
  }

  warn({ name: stored }: Entry, { name: called }: CallRequest): void {
    const what = `${describe(this.attempt)} starts "${called}" before the stored "${stored}"`;
    this.shared.logger.warn(
      `${what}, whose place is not known. If that is the same step, it runs twice: give it renamedFrom.`,
    );
  }

  abort(error: unknown): void {
    const isOurs = error instanceof PgQueueError;
    const [message, cause] = [messageOf(error), error];
    this.attempt.abort(isOurs ? error : new PgQueueError('INVALID_STATE', message, { cause }));
    // An attempt that has ended takes no abort.
    this.journal.abort(error);
  }

  giveUp(): void {
    this.attempt.run?.suspend();
  }
}
