import { callback, type Executor, PgQueueError } from '@pg-queue/common';
import type { Batch } from '../../model/job.js';
import { isPgResult, type StoredResult } from '../../model/stored-result.js';
import { sqlStateOf } from '../../store/pool/database-errors.js';
import { jobsLackingSteps, type ReliedOn } from '../finish/calls.js';
import { type Attempt, notOwned } from '../ownership/attempt.js';
import { completeBatch, completeOwned, NOT_OWNED } from './calls.js';
import type { JobServices } from './job-services.js';
import { isInTransaction } from './scope.js';

type Work<T> = (manager: unknown) => T | Promise<T>;

/** Commits a handler's writes together with its job's completion, or neither. */
export function completeWith<T>(
  attempt: Attempt,
  services: JobServices,
  work: Work<T>,
): Promise<T> {
  return rejecting(() => {
    assertMayCall('job', work, attempt.completion !== undefined);
    if (attempt.sleepMs !== undefined || attempt.compensatesId) {
      attempt.workflow?.onReturn();
      // It is for a later run to complete the job, and no `catch` must take that for a failure.
      return new Promise<never>(() => undefined);
    }
    attempt.assertActive();
    return new Completion([attempt], services, false).start(work);
  });
}

/** The second argument of a batch handler, for the attempts of the jobs in its first. */
export function createBatch(attempts: readonly Attempt[], services: JobServices): Batch {
  let wasCalled = false;
  return {
    completeWith: (work) =>
      rejecting(() => {
        assertMayCall('batch', work, wasCalled);
        wasCalled = true;
        return new Completion(attempts, services, true).start(work);
      }),
  };
}

function assertMayCall(owner: 'job' | 'batch', work: unknown, wasCalled: boolean): void {
  callback()(work, `The argument of ${owner}.completeWith`);
  const problem = wasCalled
    ? `was already called for this ${owner}.`
    : isInTransaction() &&
      'cannot be called inside a transaction, which could still roll back. Call it afterwards.';
  if (problem) throw new PgQueueError('INVALID_STATE', `completeWith ${problem}`);
}

/** Unlike an async function, it gives the very promise that `start` made, whose rejection is handled. */
function rejecting<T>(start: () => Promise<T>): Promise<T> {
  try {
    return start();
  } catch (error) {
    // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- as it was thrown
    return Promise.reject(error);
  }
}

/**
 * A callback often returns what its library made of its last write. Kysely's counts and Prisma's ids
 * are BigInts, which are stored as their digits. Of pg's result, the rows and their count are stored.
 */
function asJson(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  if (isPgResult(value)) return { rowCount: value.rowCount, rows: value.rows };
  if ('toJSON' in value || !Object.values(value).some(isBigInt)) return value;
  const members = Object.entries(value);
  return Object.fromEntries(members.map(([key, one]) => [key, isBigInt(one) ? String(one) : one]));
}

const isBigInt = (value: unknown): value is bigint => typeof value === 'bigint';

/** One call of `completeWith`, for a job or for a batch. */
class Completion {
  /** Those that had no `completeWith` of their own when this one began. */
  private readonly open: Attempt[];
  private readonly results = new Map<Attempt, StoredResult>();
  /** One of the jobs may not complete, which is no fault of the others. */
  private wasRefused = false;

  constructor(
    private readonly attempts: readonly Attempt[],
    private readonly services: JobServices,
    private readonly isBatch: boolean,
  ) {
    this.open = attempts.filter(({ completion }) => !completion);
  }

  start<T>(work: Work<T>): Promise<T> {
    for (const attempt of this.open) attempt.completion = 'pending';
    const completing = this.commit(work);
    // Its failure fails the attempts, so a handler that does not await it leaves no rejection
    // unhandled. A run waits for the writes of all its attempts, so one of them can hold this.
    this.attempts[0]?.awaitWrite(completing);
    return completing;
  }

  private async commit<T>(work: Work<T>): Promise<T> {
    // The transaction's snapshot may lack a step that is stored after this.
    let reliedOn: ReliedOn | undefined;
    for (const { id, reliedOn: names } of this.open) if (names) (reliedOn ??= {})[id] = names;
    try {
      const value = await this.services.transactions.run(this.attempts, {
        check: () => this.assertActive(),
        work: async (manager, sql) => {
          if (reliedOn) await this.assertStepsKept(reliedOn, sql);
          return work(manager);
        },
        finish: (value, sql) => this.mark(value, sql),
      });
      for (const attempt of this.open) {
        const result = this.results.get(attempt);
        attempt.completion = result === undefined ? undefined : 'committed';
        if (result !== undefined) attempt.run?.committed(attempt, result);
      }
      return value;
    } catch (error) {
      const isBlameless = this.isBatch && this.wasRefused;
      for (const attempt of this.open) {
        const isAffected = isBlameless || this.completes(attempt);
        attempt.completion = isAffected ? { error, isBlameless } : undefined;
      }
      throw error;
    }
  }

  /** A batch leaves out the jobs that its handler has failed or snoozed. */
  private completes({ failure, snoozeMs }: Attempt): boolean {
    return !this.isBatch || (!failure && snoozeMs === undefined);
  }

  private assertActive(): void {
    const over = this.open.find((attempt) => !attempt.isActive && this.completes(attempt));
    if (!over) return;
    this.wasRefused = true;
    over.assertActive();
  }

  private async mark(value: unknown, via: Executor): Promise<void> {
    this.assertActive();
    const { attempts, services } = this;
    const isListForAll = Array.isArray(value) && value.length === attempts.length;
    const values = this.isBatch ? (isListForAll ? (value as unknown[]) : []) : [value];
    const open = new Set(this.open);
    attempts.forEach((attempt, index) => {
      if (!open.has(attempt) || !this.completes(attempt)) return;
      this.results.set(attempt, services.encodeResultOrError(values[index], attempt, asJson));
    });
    // The loss of a lease aborts its attempts, so the active ones share one term.
    const [first = attempts[0] as Attempt] = this.results.keys();
    try {
      const process = first.claim.term.processId;
      await (this.isBatch ? this.markBatch(process, via) : this.markOne(process, first, via));
    } catch (error) {
      if (sqlStateOf(error) !== NOT_OWNED) throw error;
      this.wasRefused = true;
      if (!this.isBatch) throw notOwned(first);
      throw new PgQueueError(
        'JOB_LOST',
        'A job of the batch was cancelled or now belongs to another process, so nothing was committed.',
      );
    }
  }

  /** It reads once the transaction is open, which a later crash would end. */
  private async assertStepsKept(reliedOn: ReliedOn, sql: Executor): Promise<void> {
    const via = this.services.transactions.readsApart ? undefined : sql;
    const lacking = await this.services.database.call(jobsLackingSteps, { reliedOn }, { via });
    if (lacking.length === 0) return;
    this.wasRefused = true;
    throw new PgQueueError(
      'JOB_LOST',
      'The database lost an earlier step, as a crash or a failover can, so nothing was committed.',
    );
  }

  private markOne(process: number, attempt: Attempt, via: Executor): Promise<unknown> {
    const { database, progress } = this.services;
    const proof = { process, ticket: attempt.claim.ticket, id: attempt.id };
    const result = this.results.get(attempt) ?? null;
    return database.call(
      completeOwned,
      { ...proof, result, progress: progress.unsavedOf(attempt) },
      { via },
    );
  }

  private markBatch(process: number, via: Executor): Promise<unknown> {
    const [ids, tickets]: [string[], number[]] = [[], []];
    let results: Record<string, StoredResult> | null = null;
    let progress: Record<string, string> | null = null;
    for (const [attempt, result] of this.results) {
      ids.push(attempt.id);
      tickets.push(attempt.claim.ticket);
      if (result) (results ??= {})[attempt.id] = result;
      const unsaved = this.services.progress.unsavedOf(attempt);
      if (unsaved) (progress ??= {})[attempt.id] = unsaved;
    }
    return this.services.database.call(
      completeBatch,
      { process, ids, tickets, results, progress },
      { via },
    );
  }
}
