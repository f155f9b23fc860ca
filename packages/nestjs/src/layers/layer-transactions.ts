import { setImmediate as nextTurn } from 'node:timers/promises';
import type { ClientBase, PoolClient } from 'pg';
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
import { fenced, ownEnd, Statements } from './callback-fence.js';
import type { CommitWatcher } from './commit-watcher.js';
import type { ClientLayer } from './data-layer.js';
import { tapping } from './pg-queue-pool.js';
import { notOpen, PgSession, refusal } from './pg-session.js';
import { TappedTransaction } from './tapped-transaction.js';

/** What we keep about a transaction of the layer. */
interface Known {
  tx: object;
  /** The last of our statements, until it is answered. They go one at a time, as pg requires. */
  last?: Promise<unknown>;
  /** The numbers of the last statement that went through the library, and of the last that found a rollback. */
  sent?: number;
  foundRollback?: number;
  /** These are set if we opened it, and so will see it end. */
  onCommit?: (() => void)[];
  isOver?: boolean;
  /** One of these two: we send either straight to its client, or through the library. */
  session?: PgSession;
  id?: string;
}

/** Where a layer's transactions stand in the module. */
export interface Surroundings {
  schema: string;
  /** The name of the module's database, if the layer may accept a transaction on another. */
  database?: string;
  currentManager?: () => unknown;
  /** Whether the layer takes its clients from a `PgQueuePool`. */
  isOnOurPool?: boolean;
  /** Called for a transaction of ours whose statements we did not see. */
  onUntapped?: () => void;
}

/** What commit-guard.sql raises. */
const GUARDED_COMMIT = '2D000';

/** The transaction has an id only after an earlier statement in it, so it is no statement's own. */
const HAS_ID = `(current_database() <> $4::name) is not true and pg_current_xact_id_if_assigned() is not null`;
const IS_SAME = `pg_current_xact_id_if_assigned()::text = $4::text`;

/**
 * Each of our statements adds its number to this setting, which keeps the last few thousand. A rollback
 * takes them out again, so the next statement learns of one that no library reports, even a savepoint's.
 */
const MARKS = `concat(current_setting('pgqueue.marks', true))`;
const ADD_MARK = `set_config('pgqueue.marks', left($1::text || ${MARKS}, 20000), true)`;
const markOf = (number?: number): string => (number ? `(${number.toString(36)})` : '');
let statementsSent = 0;

/**
 * Most libraries run a statement of an ended transaction all the same, where it commits by itself. So
 * Postgres decides: `sql` runs only if the mark `$3` is there and `condition` holds. The reply starts with
 * `t` or `f`, for whether the mark `$2` is there, and the transaction's id, which it gets now if it had
 * none. Then comes `=` and the value if there is one, or `@` and the database if `sql` did not run. It is
 * text, which no library converts.
 */
function guarded(sql: string, condition: string): string {
  const shifted = sql.replace(/\$(\d+)/g, (_, n) => `$${Number(n) + 4}`);
  // A call of one of our functions needs no subquery, which is slower to plan.
  const value = /^select (".*::text)$/.exec(shifted)?.[1] ?? `(${shifted})::text`;
  return `select concat(strpos(${ADD_MARK}, $2::text) > 0,
  case when strpos(${MARKS}, $3::text) > 0 and ${condition} then concat(pg_current_xact_id(), '=' || ${value})
  else concat(pg_current_xact_id(), '@', current_database()) end) as reply`;
}

/** Joins the app's transactions of one data layer, and opens ours on it. */
export class LayerTransactions {
  private readonly known = new WeakMap<object, Known>();
  /** Only once a tap has seen the library's COMMIT may a transaction's last statement wait for it. */
  private seesCommits = false;

  constructor(
    private readonly layer: ClientLayer,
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
    /** The error that has spoilt the transaction. */
    let lastFailure: unknown;
    /** What `run` threw. If its ROLLBACK then fails too, Drizzle throws only that. */
    let runError: unknown;
    let [isCommitting, hasFailed] = [false, false];
    const statements = new Statements((error) => {
      const cause = this.driverError(error);
      if (hasSqlState(cause, GUARDED_COMMIT)) statements.refusal ??= ownEnd('COMMIT');
      if (!hasSqlState(cause, IN_FAILED_TRANSACTION)) lastFailure = error;
    });
    const run = async (tx: object): Promise<T> => {
      if (!tap?.isOpen) tap = undefined;
      const own: Known = (known = { tx, onCommit, session: tap?.session });
      const schema = `"${this.around.schema}"`;
      try {
        const guard = `select ${schema}.guard_commit($1::text) as reply`;
        if (!tap) own.id = await this.send(tx, guard, [setUp]);
        const sql = this.join(own, true);
        const manager = fenced(tx, {
          isOver: () => own.isOver === true,
          hasBuilders: this.layer.hasBuilders,
          // A library may hold a statement back for a while before its client gets it.
          statements: tap && !this.layer.hasBuilders ? undefined : statements,
          // A savepoint's rollback gets the same reply as the transaction's.
          onReply: (reply) =>
            (reply as { command?: unknown } | undefined)?.command === 'ROLLBACK' &&
            sql.query('select 1').catch(() => (statements.refusal ??= ownEnd('ROLLBACK'))),
        });
        this.known.set(manager, own);
        statements.isCallbackRunning = true;
        const value = await work(manager, sql);
        await statements.settle(() => (own.session ?? own).last);
        if (statements.refusal) throw statements.refusal;
        own.isOver = true;
        if (tap && this.seesCommits) tap.finish = (last) => finish(value, last);
        else if (tap) await finish(value, sql);
        else
          await finish(
            value,
            this.throughLibrary({ tx, id: own.id }, true, `${schema}.allow_commit($4)`),
          );
        isCommitting = true;
        return value;
      } catch (error) {
        throw (runError = error);
      } finally {
        own.isOver = true;
        statements.isCallbackRunning = false;
        // postgres.js gives a transaction up as soon as its connection is lost. If we then returned, it
        // would write a ROLLBACK to the closed socket, and that ends the process.
        if (!isCommitting && !tap) await nextTurn();
        if (hasFailed) await new Promise(() => undefined);
      }
    };
    const tapOf = (client: PoolClient): PoolClient =>
      (tap = new TappedTransaction(client, setUp, statements)).client;
    const open = (): Promise<T> => this.layer.transaction(run);
    try {
      const value = await (this.layer.tapped?.(run, tapOf) ??
        (this.around.isOnOurPool ? tapping(tapOf, open) : open()));
      if (tap) this.seesCommits = tap.hasSeenCommit;
      if (!tap?.hasSeenCommit) this.around.onUntapped?.();
      for (const action of onCommit) action();
      return value;
    } catch (error) {
      hasFailed = true;
      if (known) known.isOver = true;
      const mayHaveCommitted = tap ? tap.commitError !== undefined : isCommitting;
      const thrown = statements.refusal ?? tap?.finishError ?? runError ?? error;
      throw this.explained(thrown, mayHaveCommitted, lastFailure);
    }
  }

  /** For one call: straight on the transaction's pg client if that is known, or else through the library. */
  private join(known: Known, outlastsSavepoints = false): CallerTransaction {
    if (known.session) return known.session.join({ outlastsSavepoints });
    const client = known.id ? undefined : this.layer.connectionOf?.(known.tx);
    if (!client) return this.throughLibrary(known, outlastsSavepoints);
    let joined: CallerTransaction | undefined;
    // With its option `pipeline`, pg sends a statement before it knows that the transaction has ended.
    const joining = client.then(
      (it: ClientBase & { pipeline?: boolean }) =>
        (joined = it.pipeline ? this.throughLibrary(known) : PgSession.of(it).join()),
    );
    // The call may be refused before it sends anything.
    joining.catch(() => undefined);
    return {
      query: async (...args) => (await joining).query(...args),
      afterCommit: (action) => (joined ? joined.afterCommit(action) : action()),
    };
  }

  private throughLibrary(
    known: Known,
    outlastsSavepoints = false,
    isSame = IS_SAME,
  ): CallerTransaction {
    const { database = null } = this.around;
    // The call's own, since a pg client goes on to other transactions.
    let { id } = known;
    let hasSent = false;
    /** The call's first statement, or the one that it had to wait for. A later rollback ends the call. */
    let since: number | undefined;
    const isUndone = (): boolean => since !== undefined && since < (known.foundRollback ?? 0);
    const run = async (sql: string, values: readonly SqlValue[]): Promise<string | null> => {
      if (known.isOver || isUndone()) throw notOpen();
      const before = markOf(known.sent);
      const number = (known.sent = ++statementsSent);
      const marks = [markOf(number), before, since ? before : ''];
      if (!outlastsSavepoints) since ??= number;
      const texts = [...marks, id ?? database, ...values].map((one) => one?.toString() ?? null);
      const reply = await this.send(known.tx, guarded(sql, id ? isSame : HAS_ID), texts);
      const [head, isBeforeKept, found, sign] = /^([tf])(\d+)([=@]?)/.exec(reply)!;
      const rest = reply.slice(head.length);
      if (isBeforeKept === 'f') known.foundRollback = number;
      if (sign === '@' && (id || isUndone())) throw notOpen();
      if (sign === '@' && rest !== (database ?? rest)) {
        throw refusal("is on another database than this module's");
      }
      id = found;
      // Only in a real transaction does a second try find the same id.
      return sign === '@' ? run(sql, values) : sign ? rest : null;
    };
    const query = (sql: string, values: readonly SqlValue[] = []): Promise<string | null> => {
      hasSent = true;
      if (known.last && !outlastsSavepoints) since ??= known.sent;
      const send = (): Promise<string | null> => run(sql, values);
      const reply = (known.last = known.last?.then(send, send) ?? send());
      const end = (): void => void (known.last === reply && (known.last = undefined));
      reply.then(end, end);
      return reply;
    };
    // A call that first waits for something, as for a slow schema, must learn now where it stands.
    const learnId = (): void => void (hasSent || query('select 1').catch(() => (id ??= '0')));
    if (!outlastsSavepoints) queueMicrotask(() => process.nextTick(learnId));
    return {
      bindsText: true,
      query,
      afterCommit: (action) => {
        if (known.onCommit && !known.isOver) known.onCommit.push(action);
        else if (id) this.watcher.afterCommit(id, action);
        else action();
      },
    };
  }

  /** A library's own error may quote the values, so it goes no further. */
  private async send(tx: object, sql: string, values: (string | null)[]): Promise<string> {
    try {
      const [row] = await untraced(() => this.layer.query(tx, sql, values));
      return (row as { reply: string }).reply;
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
