import {
  describeFailure,
  encodeJson,
  hasCode,
  messageOf,
  PgQueueError,
  type Replacer,
  storable,
} from '@pg-queue/common';
import type { EngineHost } from '../../model/host.js';
import type { StoredResult } from '../../model/stored-result.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import type { SqlFunction } from '../../store/calls/sql-function.js';
import { fieldsOf } from '../finish/failure-reporter.js';
import { LogWriter } from '../log/log-writer.js';
import { type Attempt, describe } from '../ownership/attempt.js';
import { AttemptTransactions } from './attempt-transactions.js';
import type { ProgressWriter } from './progress-writer.js';

/** What a running job's methods share. */
export class JobServices {
  readonly transactions: AttemptTransactions;
  readonly log: LogWriter;

  constructor(
    readonly database: QueueDatabase,
    readonly progress: ProgressWriter,
    private readonly host: EngineHost,
    private readonly maxResultBytes: number,
  ) {
    this.log = new LogWriter(database);
    this.transactions = new AttemptTransactions(database, [progress, this.log], host);
  }

  /** Reads in a transaction that the attempt has open, since such ones may hold the whole pool. */
  async read<Arguments extends object, Reply>(
    attempt: Attempt,
    called: SqlFunction<Arguments, Reply>,
    args: NoInfer<Arguments>,
  ): Promise<Reply> {
    const [via] = attempt.transactions?.keys() ?? [];
    try {
      return await this.database.call(called, args, { via });
    } catch (error) {
      if (!hasCode(error, 'NOT_IN_TRANSACTION')) throw error;
      return this.database.call(called, args);
    }
  }

  /** The attempt's signal, with what its listeners throw logged. Call it once for an attempt. */
  guardedSignal(
    attempt: Attempt,
    jobs: readonly { payload: unknown }[],
    signal = attempt.signal,
  ): AbortSignal {
    return guardListeners(signal, (error) => {
      const what = `${describe(attempt)} has an abort listener that failed`;
      const about = { payload: jobs.map((job) => job.payload), fields: fieldsOf(attempt) };
      this.host.logger.error(describeFailure(what, error, about));
    });
  }

  /** JSON text, or null for `undefined`. */
  encodeResult(value: unknown, subject: string, replace?: Replacer): string | null {
    if (value === undefined) return null;
    try {
      const json = encodeJson(value, { subject, maxBytes: this.maxResultBytes }, replace);
      return this.database.charset.escape(json);
    } catch (error) {
      throw new PgQueueError('INVALID_RESULT', messageOf(error));
    }
  }

  /**
   * A job's result as end_jobs takes it. One that cannot be stored becomes an error beside the
   * completed job: the work is done, and must not be repeated for its result's sake.
   */
  encodeResultOrError(value: unknown, attempt: Attempt, replace?: Replacer): StoredResult {
    try {
      return this.encodeResult(value, 'Its result', replace);
    } catch (cause) {
      const error = this.database.charset.escape(storable(messageOf(cause)));
      this.host.logger.error(`${describe(attempt)} completed. ${error}`);
      return { error };
    }
  }
}

type Listener = Parameters<AbortSignal['addEventListener']>[1];

/**
 * Passes what the signal's listeners throw or reject with to `report`. Node would raise it as an
 * uncaught exception, which ends the process and all its other jobs. `onabort` is covered too, since
 * Node sets it through `addEventListener`.
 */
function guardListeners(signal: AbortSignal, report: (error: unknown) => void): AbortSignal {
  const guards = new WeakMap<Listener, Listener>();
  const guardOf = (listener: Listener): Listener => {
    // Node decides what to do with a value that is no listener.
    if (Object(listener) !== listener) return listener;
    const call = async (event: Event): Promise<void> => {
      const returned: unknown =
        typeof listener === 'function' ? listener.call(signal, event) : listener.handleEvent(event);
      await returned;
    };
    const guard = guards.get(listener) ?? ((event: Event) => void call(event).catch(report));
    guards.set(listener, guard);
    return guard;
  };
  for (const name of ['addEventListener', 'removeEventListener'] as const) {
    const original = signal[name].bind(signal);
    const value: typeof original = (type: string, listener: Listener, options?: object | boolean) =>
      original(type, guardOf(listener), options);
    Object.defineProperty(signal, name, { value, configurable: true, writable: true });
  }
  return signal;
}
