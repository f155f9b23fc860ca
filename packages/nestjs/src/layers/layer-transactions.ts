import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Pool } from 'pg';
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
import { notOpen, onOtherDatabase, PgSession, refusal } from './pg-session.js';
import { TappedTransaction, watchConnect } from './tapped-transaction.js';

/** What we keep about a transaction of the layer. */
interface Known {
  tx: object;
  /** Statements go one at a time, as pg requires. */
  last?: Promise<unknown>;
  /** These are set if we opened it, and so will see it end. */
  onCommit?: (() => void)[];
  isOver?: boolean;
  session?: PgSession;
}

/** Where a layer's transactions stand in the module. */
export interface Surroundings {
  pool: () => Pool | undefined;
  /** The name of the module's database, if the layer may accept a transaction on another. */
  database?: string;
  currentManager?: () => unknown;
  /** Called for a transaction of ours whose statements we did not see. */
  onUntapped?: () => void;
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
  when current_database() <> $1::name then '${ELSEWHERE}'
  when pg_current_xact_id_if_assigned() is null then concat('${UNPROVEN}', pg_current_xact_id())
  else concat(pg_current_xact_id(), ' ' || (${sql.replace(/\$(\d+)/g, (_, n) => `$${Number(n) + 1}`)}))
  end as reply`;

/** The callback's writes would commit without the job's outcome, and again in its next attempt. */
function refuseCommit(): never {
  const message = 'The callback sent a COMMIT of its own, so nothing was committed.';
  throw new PgQueueError('INVALID_STATE', `${message} Return from it instead.`);
}

/** Joins the app's transactions of one data layer, and opens ours on it. */
export class LayerTransactions {
  private readonly known = new WeakMap<object, Known>();
  /** Only once a tap has seen the library's COMMIT may a transaction's last statement wait for it. */
  private seesCommits = false;

  constructor(
    private readonly layer: DataLayer,
    private readonly watcher: CommitWatcher,
    private readonly around: Surroundings,
  ) {}

  /** The transaction of `manager`, or with none the ambient one, if there is one. */
  of(manager: unknown = this.ambient()): CallerTransaction | undefined {
    if (manager === undefined) return undefined;
    const { name, client } = this.layer;
    if (manager === client) throw refusal(`is the root client of ${name}, in no transaction`);
    if (!this.accepts(manager)) {
      throw refusal(`is no transaction of ${name}, which is this PgQueueModule's data layer`);
    }
    const known = this.known.get(manager) ?? { tx: manager };
    if (known.isOver) throw notOpen();
    this.known.set(manager, known);
    return this.join(known);
  }

  ambient(): object | undefined {
    const manager = this.around.currentManager?.();
    if (manager == null || manager === this.layer.client) return undefined;
    if (!isThenable(manager) && this.accepts(manager)) return manager;
    // Taken for "no transaction", a wrong value would let the jobs of rolled-back work run.
    const expected = `a transaction of ${this.layer.name} (such as txHost.tx) or undefined, and not a promise`;
    throw invalidOption('What currentManager returns', expected, typeof manager);
  }

  async transact<T>(
    setUp: string,
    work: (manager: unknown, sql: Executor) => Promise<T>,
    // After a failed statement, a bare COMMIT rolls back and reports no error. Any other reports one.
    finish: Finish<T> = async (_, sql) => void (await sql.query('select 1')),
  ): Promise<T> {
    const onCommit: (() => void)[] = [];
    let known: Known | undefined;
    let tap: TappedTransaction | undefined;
    let [isCommitting, hasFailed] = [false, false];
    const run = async (tx: object): Promise<T> => {
      if (tap && !tap.isOpen) tap = void tap.remove();
      const own: Known = (known = { tx, onCommit, session: tap?.session });
      const manager = fenced(tx, () => own.isOver && notOpen());
      this.known.set(manager, own);
      try {
        // A layer takes one statement at a time.
        if (!tap) await this.send(tx, `do 'begin ${setUp.replaceAll("'", "''")}; end'`, []);
        const sql = this.join(own, true);
        if (tap) tap.finish = refuseCommit;
        const value = await work(manager, sql);
        await tap?.settle();
        if (tap) tap.finish = undefined;
        if (tap?.isOpen && this.seesCommits) tap.finish = (last) => finish(value, last);
        else await finish(value, sql);
        isCommitting = true;
        return value;
      } finally {
        own.isOver = true;
        // postgres.js gives a transaction up as soon as its connection is lost. If we then returned, it
        // would write a ROLLBACK to the closed socket, and that ends the process.
        if (!isCommitting) await nextTurn();
        if (hasFailed) await new Promise(() => undefined);
      }
    };
    try {
      const value = await watchConnect(
        this.layer.pool ?? this.around.pool(),
        () => this.layer.transaction(run),
        (client) => (tap = new TappedTransaction(client, setUp)),
      );
      if (tap) this.seesCommits = tap.hasSeenCommit;
      if (!tap?.hasSeenCommit) this.around.onUntapped?.();
      for (const action of onCommit) action();
      return value;
    } catch (error) {
      hasFailed = true;
      if (known) known.isOver = true;
      const mayHaveCommitted = tap ? tap.commitError !== undefined : isCommitting;
      throw this.explained(tap?.finishError ?? error, mayHaveCommitted, tap?.lastFailure);
    } finally {
      tap?.remove();
    }
  }

  /** For one call: straight on the transaction's pg client if that is known, or else through the library. */
  private join(known: Known, outlastsSavepoints = false): CallerTransaction {
    const how = { database: this.around.database, outlastsSavepoints };
    if (known.session) return known.session.join(how);
    const client = this.layer.connectionOf?.(known.tx);
    if (!client) return this.throughLibrary(known);
    let joined: CallerTransaction | undefined;
    const joining = Promise.resolve(client).then((it) => (joined = PgSession.of(it).join(how)));
    // The call may be refused before it sends anything.
    joining.catch(() => undefined);
    return {
      bindsText: true,
      query: async (sql, values) => (await joining).query(sql, values),
      afterCommit: (action) => (joined ? joined.afterCommit(action) : action()),
    };
  }

  private throughLibrary(known: Known): CallerTransaction {
    let id: string | undefined;
    const query = async (sql: string, values: readonly SqlValue[]): Promise<string | null> => {
      const texts = [this.around.database, ...values].map((one) => one?.toString() ?? null);
      for (let tries = 0; tries < 2 && !known.isOver; tries++) {
        const [{ reply }] = (await this.send(known.tx, guarded(sql), texts)) as [{ reply: string }];
        if (reply.startsWith(UNPROVEN)) continue;
        if (reply === ELSEWHERE) throw onOtherDatabase();
        const space = reply.indexOf(' ');
        id = space < 0 ? reply : reply.slice(0, space);
        return space < 0 ? null : reply.slice(space + 1);
      }
      throw notOpen();
    };
    return {
      bindsText: true,
      query: (sql, values = []) => {
        const send = (): Promise<string | null> => query(sql, values);
        return (known.last = known.last?.then(send, send) ?? send());
      },
      afterCommit: (action) => {
        if (known.onCommit && !known.isOver) known.onCommit.push(action);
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
      if (hasSqlState(cause, NO_ACTIVE_TRANSACTION)) throw notOpen();
      throw statementError(cause, { inTransaction: true });
    }
  }

  private driverError(error: unknown): object {
    let found = Object(this.layer.driverError?.(error) ?? error) as { cause?: object };
    // Bounded, as an app's error may be its own cause.
    for (let depth = 0; found.cause && depth < 5; depth++) found = found.cause;
    return found;
  }

  private explained(error: unknown, mayHaveCommitted: boolean, lastFailure: unknown): unknown {
    const cause = this.driverError(error);
    if (hasSqlState(cause, IN_FAILED_TRANSACTION)) {
      return new PgQueueError(
        'DATABASE_ERROR',
        'A statement of the transaction failed, and its error was caught or not awaited. Nothing was committed.',
        { cause: lastFailure },
      );
    }
    // A deferred constraint is the app's own, so it gets its library's error.
    const ours = mayHaveCommitted ? statementError(cause) : undefined;
    return ours?.code === 'OUTCOME_UNKNOWN' ? ours : error;
  }

  private accepts(value: unknown): value is object {
    return Object(value) === value && this.layer.accepts(value as object);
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
