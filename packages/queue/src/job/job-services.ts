import {
  encodeJson,
  type Executor,
  hasCode,
  messageOf,
  PgQueueError,
  type SqlValue,
  storable,
} from '../../../common/src/index.js';
import type { QueueDatabase } from '../database/queue-database.js';
import type { EngineHost } from '../engine/engine-options.js';
import type { ProgressWriter } from '../results/progress-writer.js';
import { type Attempt, describe } from './attempt.js';

/** JSON text, no result, or why the result could not be stored. */
export type StoredResult = string | null | { error: string };

// A frozen process must not hold its locks, or the vacuum horizon, for ever. A handler that needs
// longer can `set local` its own.
const TRANSACTION_SETUP = `
set local statement_timeout = '15min';
set local lock_timeout = '1min';
set local idle_in_transaction_session_timeout = '1min';
show transaction_isolation`;

/** What a running job's methods share. */
export class JobServices {
  constructor(
    readonly database: QueueDatabase,
    readonly progress: ProgressWriter,
    private readonly host: EngineHost,
    private readonly maxResultBytes: number,
  ) {}

  /** Runs `work` in a transaction for an attempt, at the app's own isolation level. */
  async transact<T>(
    attempt: Attempt,
    work: (manager: unknown, sql: Executor) => Promise<T>,
  ): Promise<T> {
    // Above READ COMMITTED, progress written beside the transaction would make it fail to serialize.
    const resumeProgress = await this.progress.pause(attempt);
    try {
      return await this.host.transact(async (manager, sql) => {
        if ((await sql.query(TRANSACTION_SETUP)) === 'read committed') resumeProgress();
        // The wait for a connection may have outlasted the attempt.
        assertActive(attempt);
        const open = (attempt.transactions ??= new Set()).add(sql);
        try {
          return await work(manager, sql);
        } finally {
          open.delete(sql);
        }
      });
    } finally {
      resumeProgress();
    }
  }

  /** Reads in a transaction that the attempt has open, since such ones may hold the whole pool. */
  async read<T>(attempt: Attempt, name: string, values: readonly SqlValue[]): Promise<T> {
    const [via] = attempt.transactions ?? [];
    try {
      return await this.database.call<T>(name, values, { via });
    } catch (error) {
      if (!hasCode(error, 'NOT_IN_TRANSACTION')) throw error;
      return this.database.call<T>(name, values);
    }
  }

  /** JSON text, or null for `undefined`. */
  encodeResult(value: unknown, subject: string): string | null {
    if (value === undefined) return null;
    try {
      return encodeJson(value, { subject, maxBytes: this.maxResultBytes });
    } catch (error) {
      throw new PgQueueError('INVALID_RESULT', messageOf(error));
    }
  }

  /**
   * A job's result as end-jobs.sql takes it. One that cannot be stored becomes an error beside the
   * completed job: the work is done, and must not be repeated for its result's sake.
   */
  encodeResultOrError(value: unknown, attempt: Attempt): StoredResult {
    try {
      return this.encodeResult(value, 'Its result');
    } catch (cause) {
      const error = storable(messageOf(cause));
      this.host.logger.error(`${describe(attempt)} completed. ${error}`);
      return { error };
    }
  }

  /** Calls a function whose first arguments are the proof of ownership, and throws if it is refused. */
  async writeAsOwner(
    attempt: Attempt,
    name: string,
    values: readonly SqlValue[],
    via?: Executor,
  ): Promise<void> {
    assertActive(attempt);
    const { term, ticket } = attempt.claim;
    const proof = [term.processId, ticket, attempt.id];
    if (!(await this.database.call<boolean>(name, [...proof, ...values], { via }))) {
      throw notOwned(attempt);
    }
  }
}

/** Throws once an attempt has been aborted or has ended. */
function assertActive(attempt: Attempt): void {
  if (attempt.abortReason) throw attempt.abortReason;
  if (attempt.isOver) throw notOwned(attempt);
}

/** Also throws once the attempt has gone to sleep, in case its handler caught that and went on. */
export function assertAwake(attempt: Attempt): void {
  assertActive(attempt);
  if (attempt.sleepMs === undefined) return;
  throw new PgQueueError('JOB_SUSPENDED', 'The job is sleeping. Let this error end the handler.');
}

function notOwned({ id }: Attempt): PgQueueError {
  return new PgQueueError(
    'JOB_LOST',
    `Job ${id} has ended, was cancelled or now belongs to another process, so this write was refused.`,
  );
}
