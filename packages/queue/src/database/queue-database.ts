import {
  type Charset,
  type Executor,
  PgQueueError,
  type QueryOptions,
  type SqlValue,
  type TextRow,
} from '../../../common/src/index.js';
import { isMissingRoutine, readError, statementError, untranslatable } from './database-errors.js';
import { type PoolExecutor, REPLY_TIMEOUT_MS } from './pool-executor.js';
import { READ_FUNCTIONS } from './read-functions.js';

export type ChannelName = 'wake' | 'cancel' | 'job' | 'schedule';

export interface CallOptions extends QueryOptions {
  /** Where to run the call, if not on the pool. */
  via?: Executor;
}

/** The queue's schema as a set of SQL functions. All the engine's SQL is reached through here. */
export class QueueDatabase {
  constructor(
    readonly pool: Executor & Pick<PoolExecutor, 'queryRows' | 'charset'>,
    readonly schema: string,
  ) {}

  get charset(): Charset {
    return this.pool.charset;
  }

  /** Calls a function that returns JSON, a number or nothing, and parses what it returns. */
  async call<T>(name: string, values: readonly SqlValue[], options: CallOptions = {}): Promise<T> {
    return JSON.parse((await this.callForText(name, values, options)) || 'null') as T;
  }

  callForText(
    name: string,
    values: readonly SqlValue[],
    options: CallOptions = {},
  ): Promise<string | null> {
    const sql = `select ${this.invocation(name, values)}`;
    return this.send(name, values, () => (options.via ?? this.pool).query(sql, values, options));
  }

  /** Calls a function that returns a table. */
  callForRows(
    name: string,
    values: readonly SqlValue[],
    options?: QueryOptions,
  ): Promise<TextRow[]> {
    const sql = `select * from ${this.invocation(name, values)}`;
    return this.send(name, values, () => this.pool.queryRows(sql, values, options));
  }

  channel(name: ChannelName): string {
    return `${this.schema}:${name}`;
  }

  private invocation(name: string, values: readonly SqlValue[]): string {
    return `"${this.schema}".${name}(${values.map((_, index) => `$${index + 1}`).join()})`;
  }

  private async send<T>(
    name: string,
    values: readonly SqlValue[],
    query: () => Promise<T>,
  ): Promise<T> {
    for (const value of values) {
      const problem = this.charset.problemWith(value);
      if (problem) throw untranslatable(name, problem);
    }
    try {
      return await query();
    } catch (cause) {
      const error = statementError(cause);
      if (!isMissingRoutine(error)) throw READ_FUNCTIONS.has(name) ? readError(error) : error;
      throw new PgQueueError(
        'SCHEMA_MISMATCH',
        `The queue schema "${this.schema}" does not fit this version. If a newer one has migrated ` +
          `it, upgrade nestjs-pg-queue; otherwise run "npx pg-queue migrate". ${error.message}`,
      );
    }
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
