import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  type CallerTransaction,
  type Executor,
  hasSqlState,
  IN_FAILED_TRANSACTION,
  invalidOption,
  isThenable,
  NO_ACTIVE_TRANSACTION,
  PgQueueError,
  type SqlValue,
  untraced,
} from '@pg-queue/common';
import { type Finish, statementError } from '@pg-queue/queue';
import type { CommitWatcher } from './commit-watcher.js';
import type { DataLayer } from './data-layer.js';

/** What we keep about a transaction of the layer. */
interface Line {
  tx: object;
  /** Statements go one at a time, as pg requires. */
  last: Promise<unknown>;
  /** Set if we opened it, and so will see it commit. */
  onCommit?: (() => void)[];
  isOver?: boolean;
}

const UNPROVEN = 'unproven';
const ELSEWHERE = 'elsewhere';

/**
 * Most libraries run a statement of an ended transaction all the same, where it commits by itself. So
 * Postgres decides: `sql` runs only if the transaction already has an id, which takes an earlier
 * statement in it. Otherwise this one gives it an id, and only in a real transaction does a second try
 * find that. The reply is the id, then a space and the value if there is one, as text, which no
 * library converts.
 */
const guarded = (sql: string): string => `select case
  when current_database() <> $1::text then '${ELSEWHERE}'
  when pg_current_xact_id_if_assigned() is null then '${UNPROVEN}' || left(pg_current_xact_id()::text, 0)
  else pg_current_xact_id()::text || coalesce(' ' || (${sql.replace(/\$(\d+)/g, (_, n) => `$${Number(n) + 1}`)})::text, '')
  end as reply`;

/** Joins the app's transactions of one data layer, and opens ours on it. */
export class LayerTransactions {
  private readonly lines = new WeakMap<object, Line>();

  constructor(
    private readonly layer: DataLayer,
    private readonly database: string,
    private readonly watcher: CommitWatcher,
    private readonly currentManager?: () => unknown,
  ) {}

  /** The transaction of `manager`, or with none the ambient one, if there is one. */
  of(manager: unknown = this.ambient()): CallerTransaction | undefined {
    if (manager === undefined) return undefined;
    const { name, client } = this.layer;
    if (manager === client) throw this.refusal(`is the root client of ${name}, in no transaction`);
    if (!this.accepts(manager)) {
      throw this.refusal(`is no transaction of ${name}, which is this PgQueueModule's data layer`);
    }
    const line = this.lines.get(manager) ?? { tx: manager, last: Promise.resolve() };
    this.lines.set(manager, line);
    return this.access(line);
  }

  ambient(): object | undefined {
    const manager = this.currentManager?.();
    if (manager == null || manager === this.layer.client) return undefined;
    if (!isThenable(manager) && this.accepts(manager)) return manager;
    // Taken for "no transaction", a wrong value would let the jobs of rolled-back work run.
    const expected = `a transaction of ${this.layer.name} or undefined, and not a promise`;
    throw invalidOption('What currentManager returns', expected, typeof manager);
  }

  async transact<T>(
    setUp: string,
    work: (manager: unknown, sql: Executor) => Promise<T>,
    finish?: Finish<T>,
  ): Promise<T> {
    const onCommit: (() => void)[] = [];
    let opened: Line | undefined;
    let [isCommitting, hasFailed] = [false, false];
    const run = async (tx: object): Promise<T> => {
      const line: Line = (opened = { tx, last: Promise.resolve(), onCommit });
      const manager = fenced(tx, () => line.isOver && this.ended());
      this.lines.set(manager, line);
      const sql = this.access(line);
      try {
        // A layer takes one statement at a time.
        await this.send(tx, `do 'begin ${setUp.replaceAll("'", "''")}; end'`, []);
        const value = await work(manager, sql);
        // After a failed statement, a bare COMMIT rolls back and reports no error. Any other reports one.
        await (finish ? finish(value, sql) : sql.query('select 1'));
        isCommitting = true;
        return value;
      } finally {
        line.isOver = true;
        // postgres.js gives a transaction up as soon as its connection is lost. If we then returned, it
        // would write a ROLLBACK to the closed socket, and that ends the process.
        if (!isCommitting) await nextTurn();
        if (hasFailed) await new Promise(() => undefined);
      }
    };
    const value = await this.layer.transaction(run).catch((error: unknown) => {
      hasFailed = true;
      if (opened) opened.isOver = true;
      throw this.explained(error, isCommitting);
    });
    for (const action of onCommit) action();
    return value;
  }

  /** For one call. */
  private access(line: Line): CallerTransaction {
    let id: string | undefined;
    const query = async (sql: string, values: readonly SqlValue[]): Promise<string | null> => {
      const texts = [this.database, ...values.map((one) => (one === null ? null : String(one)))];
      for (let tries = 0; tries < 2 && !line.isOver; tries++) {
        const [{ reply }] = (await this.send(line.tx, guarded(sql), texts)) as [{ reply: string }];
        if (reply === UNPROVEN) continue;
        if (reply === ELSEWHERE) throw this.refusal(`is on another database than this module's`);
        const space = reply.indexOf(' ');
        id = space < 0 ? reply : reply.slice(0, space);
        return space < 0 ? null : reply.slice(space + 1);
      }
      throw this.ended();
    };
    return {
      bindsText: true,
      query: (sql, values = []) => {
        const send = (): Promise<string | null> => query(sql, values);
        return (line.last = line.last.then(send, send));
      },
      afterCommit: (action) => {
        if (line.onCommit && !line.isOver) line.onCommit.push(action);
        else if (id) this.watcher.afterCommit(id, action);
        else action();
      },
    };
  }

  /** A library's own error may quote the values, so it goes no further. */
  private async send(tx: object, sql: string, values: (string | null)[]): Promise<unknown> {
    try {
      return await untraced(() => this.layer.query(tx, sql, values));
    } catch (error) {
      const cause = this.driverError(error);
      throw hasSqlState(cause, NO_ACTIVE_TRANSACTION) ? this.ended() : statementError(cause);
    }
  }

  private driverError(error: unknown): object {
    let found = Object(this.layer.driverError?.(error) ?? error) as { cause?: object };
    // Bounded, as an app's error may be its own cause.
    for (let depth = 0; found.cause && depth < 5; depth++) found = found.cause;
    return found;
  }

  private explained(error: unknown, isCommitting: boolean): unknown {
    const cause = this.driverError(error);
    if (hasSqlState(cause, IN_FAILED_TRANSACTION)) {
      return new PgQueueError(
        'DATABASE_ERROR',
        'A statement of the transaction failed, and its error was caught or not awaited. Nothing was committed.',
      );
    }
    if (!isCommitting) return error;
    // A deferred constraint is the app's own, so it gets its library's error.
    const ours = statementError(cause);
    return ours.code === 'OUTCOME_UNKNOWN' ? ours : error;
  }

  private accepts(value: unknown): value is object {
    return Object(value) === value && this.layer.accepts(value as object);
  }

  private ended(): PgQueueError {
    return this.refusal(
      `is in no open transaction of ${this.layer.name}: it has ended, timed out or never begun`,
    );
  }

  private refusal(problem: string): PgQueueError {
    return new PgQueueError(
      'NOT_IN_TRANSACTION',
      `The manager ${problem}. Pass the open transaction of the module's dataLayer, and await the call inside it.`,
    );
  }
}

/**
 * `tx`, whose methods fail once `refusal` gives an error. A callback can outlive its job's timeout, and
 * its late writes would go to a connection that is back in the pool.
 */
function fenced(tx: object, refusal: () => Error | false | undefined): object {
  // A savepoint's callback gets a handle of its own.
  const nested = (work: unknown): unknown =>
    typeof work === 'function'
      ? (inner: object): unknown => Reflect.apply(work, undefined, [fenced(inner, refusal)])
      : work;
  return new Proxy(tx, {
    get(_, name): unknown {
      const member: unknown = Reflect.get(tx, name);
      if (typeof member !== 'function' || name in Object.prototype) return member;
      return new Proxy(member, {
        apply(_, __, args: unknown[]): unknown {
          const error = refusal();
          if (error) return failing(error);
          return Reflect.apply(member, tx, name === 'transaction' ? args.map(nested) : args);
        },
      });
    },
  });
}

/** Stands for any query builder or promise: every call gives it again, and awaiting it rejects. */
function failing(error: Error): unknown {
  const chain: unknown = new Proxy(() => undefined, {
    apply: () => chain,
    get(_, name): unknown {
      if (name !== 'then' && name !== 'catch' && name !== 'finally') return chain;
      const rejected = Promise.reject(error);
      rejected.catch(() => undefined);
      return rejected[name].bind(rejected);
    },
  });
  return chain;
}
