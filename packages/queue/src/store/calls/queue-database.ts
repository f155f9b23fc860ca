import {
  type Charset,
  type Executor,
  parseJson,
  PgQueueError,
  type QueryOptions,
} from '@pg-queue/common';
import { type Codec, mayHoldEncoded, parseStored } from '../../model/codec.js';
import { StoredValues } from '../codec/stored-values.js';
import { encodeUserData } from './user-data.js';
import { isMissingRoutine, readError, statementError } from '../pool/database-errors.js';
import { type PoolExecutor, REPLY_TIMEOUT_MS } from '../pool/pool-executor.js';
import { encodeArguments } from './encode-arguments.js';
import type { SqlFunction } from './sql-function.js';

export interface CallOptions extends QueryOptions {
  /** Where to run the call, if not on the pool. */
  via?: Executor;
}

/** The queue's schema as a set of SQL functions. Each folder declares those that it calls in `calls.ts`. */
export class QueueDatabase {
  readonly values: StoredValues;

  constructor(
    readonly pool: PoolExecutor,
    readonly schema: string,
    codec?: Codec,
  ) {
    this.values = new StoredValues(codec);
  }

  get charset(): Charset {
    return this.pool.charset;
  }

  /**
   * With a codec, users' data is encoded in the arguments and decoded in a JSON reply. A function that
   * returns a table always runs on the pool, and its rows come as they are stored.
   */
  async call<Arguments extends object, Reply>(
    called: SqlFunction<Arguments, Reply>,
    args: NoInfer<Arguments>,
    { via = this.pool, ...options }: CallOptions = {},
  ): Promise<Reply> {
    const { hasCodec } = this.values;
    const stored = hasCodec ? encodeUserData(called, args, this.values) : args;
    const values = encodeArguments(called, stored, this.charset);
    const places = values.map(
      (_, index) => `$${index + 1}${via.bindsText ? fromText(called, index) : ''}`,
    );
    const invocation = `"${this.schema}".${called.name}(${places.join()})`;
    options.outlastsRoleTimeout = called.outlastsRoleTimeout;
    let text: string | null;
    try {
      if (called.returns === 'table') {
        return (await this.pool.queryRows(`select * from ${invocation}`, values, options)) as Reply;
      }
      text = await via.query(
        `select ${invocation}${via.bindsText ? '::text' : ''}`,
        values,
        options,
      );
    } catch (cause) {
      throw this.translated(statementError(cause), called);
    }
    if (called.returns === 'text') return text as Reply;
    if (!hasCodec || !text || !mayHoldEncoded(text)) return parseJson(text || 'null') as Reply;
    return this.values.decodeWithin(parseStored(text)) as Reply;
  }

  /** The name of one of the schema's own notification channels. */
  channel(name: string): string {
    return `${this.schema}:${name}`;
  }

  private translated(error: PgQueueError, called: SqlFunction): PgQueueError {
    if (!isMissingRoutine(error)) return called.onlyReads ? readError(error) : error;
    return new PgQueueError(
      'SCHEMA_MISMATCH',
      `The queue schema "${this.schema}" does not fit this version. If a newer one has migrated ` +
        `it, upgrade nestjs-pg-queue; otherwise run "npx pg-queue migrate". ${error.message}`,
    );
  }
}

function fromText({ parameters }: SqlFunction, index: number): string {
  const type = parameters[index]![1].replace('?', '');
  return type === 'text' ? '::text' : `::text::${type}`;
}

/** A reply deadline with a second more for each megabyte or 10,000 rows that a statement carries. */
export function timeoutFor(bytes: number, rows = 0): number {
  return REPLY_TIMEOUT_MS + Math.floor(bytes / 1000 + rows / 10);
}
