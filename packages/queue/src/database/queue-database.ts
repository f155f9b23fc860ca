import {
  type Executor,
  PgQueueError,
  type QueryOptions,
  type SqlValue,
} from '../../../common/src/index.js';
import { isMissingRoutine, statementError } from './database-errors.js';
import { REPLY_TIMEOUT_MS } from './pool-executor.js';

export type ChannelName = 'wake' | 'cancel' | 'job' | 'schedule';

export interface CallOptions extends QueryOptions {
  /** Where to run the call, if not on the pool. */
  via?: Executor;
}

/** The queue's schema as a set of SQL functions. All the engine's SQL is reached through here. */
export class QueueDatabase {
  constructor(
    readonly pool: Executor,
    readonly schema: string,
  ) {}

  /** Calls a function that returns JSON, a number or nothing, and parses what it returns. */
  async call<T>(name: string, values: readonly SqlValue[], options: CallOptions = {}): Promise<T> {
    return JSON.parse((await this.callForText(name, values, options)) || 'null') as T;
  }

  async callForText(
    name: string,
    values: readonly SqlValue[],
    options: CallOptions = {},
  ): Promise<string | null> {
    const parameters = values.map((_, index) => `$${index + 1}`).join(',');
    const sql = `select "${this.schema}".${name}(${parameters})`;
    try {
      return await (options.via ?? this.pool).query(sql, values, options);
    } catch (cause) {
      const error = statementError(cause);
      if (!isMissingRoutine(error)) throw error;
      throw new PgQueueError(
        'SCHEMA_MISMATCH',
        `The queue schema "${this.schema}" does not fit this version. If a newer one has migrated ` +
          `it, upgrade nestjs-pg-queue; otherwise run "npx pg-queue migrate". ${error.message}`,
      );
    }
  }

  channel(name: ChannelName): string {
    return `${this.schema}:${name}`;
  }
}

/** A Postgres array literal, for values that are whole numbers or their digits. */
export function idArray(ids: Iterable<string | number>): string {
  return `{${Array.from(ids).join(',')}}`;
}

/** A reply deadline with a second more for each megabyte or 10,000 rows that a statement carries. */
export function timeoutFor(bytes: number, rows = 0): number {
  return REPLY_TIMEOUT_MS + Math.floor(bytes / 1000 + rows / 10);
}
