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
import { AttemptTransactions } from './attempt-transactions.js';
import { type Attempt, describe, notOwned } from './attempt.js';

/** JSON text, no result, or why the result could not be stored. */
export type StoredResult = string | null | { error: string };

/** What a running job's methods share. */
export class JobServices {
  readonly transactions: AttemptTransactions;

  constructor(
    readonly database: QueueDatabase,
    readonly progress: ProgressWriter,
    private readonly host: EngineHost,
    private readonly maxResultBytes: number,
  ) {
    this.transactions = new AttemptTransactions(database, progress, host);
  }

  /** Reads in a transaction that the attempt has open, since such ones may hold the whole pool. */
  async read<T>(attempt: Attempt, name: string, values: readonly SqlValue[]): Promise<T> {
    const [via] = attempt.transactions?.keys() ?? [];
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
      const json = encodeJson(value, { subject, maxBytes: this.maxResultBytes });
      return this.database.charset.escape(json);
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
      const error = this.database.charset.escape(storable(messageOf(cause)));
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
    attempt.assertActive();
    const { term, ticket } = attempt.claim;
    const proof = [term.processId, ticket, attempt.id];
    if (!(await this.database.call<boolean>(name, [...proof, ...values], { via }))) {
      throw notOwned(attempt);
    }
  }
}
