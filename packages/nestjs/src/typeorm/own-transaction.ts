import { setImmediate as nextTurn } from 'node:timers/promises';
import type { QueryRunner } from 'typeorm';
import {
  type Executor,
  hasSqlState,
  IN_FAILED_TRANSACTION,
  type Logger,
  PgQueueError,
  queryAndCommit,
  warnOnce,
} from '@pg-queue/common';
import type { Finish } from '@pg-queue/queue';
import { dataSourceOf } from './caller-transactions.js';
import {
  effectOf,
  isInTransaction,
  type JoinedTransaction,
  notInTransaction,
} from './joined-transaction.js';

const NOT_SEEN =
  "This version of TypeORM does not show us a transaction's statements. completeWith and " +
  'transactional steps are still atomic, but slower, and a write that they do not await may commit apart.';

type Query = (sql: string, ...rest: unknown[]) => Promise<unknown>;

/**
 * Whether TypeORM was last seen to send both a BEGIN and a COMMIT through `runner.query`, which it does
 * not promise. Only then may a transaction's last statement wait to go with the COMMIT.
 */
let seesCommits = false;

/**
 * A transaction that we open for a user's callback, on a query runner of its own. It sees each of the
 * runner's statements, so that a write that the callback did not await commits with it or not at all.
 */
export class OwnTransaction {
  private readonly send: Query;
  private readonly underWay = new Set<Promise<unknown>>();
  private lastFailure?: unknown;
  private finish?: (sql: Executor) => Promise<void>;
  private hasBegun = false;
  private isEnding = false;
  private hasCommitted = false;

  constructor(
    private readonly runner: QueryRunner,
    private readonly joined: JoinedTransaction,
    /** Statements that go in one round trip with the start. */
    private readonly setUp: string,
    private readonly logger: Logger,
  ) {
    this.send = runner.query.bind(runner) as Query;
    runner.query = this.query.bind(this) as QueryRunner['query'];
  }

  async run<T>(work: () => Promise<T>, finish?: Finish<T>): Promise<T> {
    const { runner } = this;
    const access = this.joined.access();
    try {
      await runner.startTransaction();
      if (!this.hasBegun) await access.query(this.setUp);
      const value = await work();
      while (this.underWay.size > 0) {
        await Promise.allSettled(this.underWay);
        // What began that statement may have a next one.
        await nextTurn();
      }
      // After a failed statement, a bare COMMIT rolls back and reports no error. Any other reports one.
      if (seesCommits && this.hasBegun) this.finish = finish && ((sql) => finish(value, sql));
      else await (finish ? finish(value, access) : access.query('SELECT'));
      await runner.commitTransaction();
      if (!this.hasCommitted && runner.isTransactionActive) throw leftOpen();
      seesCommits = this.hasBegun && this.hasCommitted;
      if (!seesCommits) warnOnce(this.logger, NOT_SEEN);
      return value;
    } catch (error) {
      await this.rollBack();
      throw this.explained(error);
    } finally {
      await runner.release();
    }
  }

  private query(sql: string, ...rest: unknown[]): Promise<unknown> {
    // Behind the COMMIT or ROLLBACK, it would commit by itself.
    if (this.isEnding) return Promise.reject(notInTransaction());
    const effect = effectOf(sql);
    if (effect === 'begin' && !this.hasBegun) {
      this.hasBegun = true;
      return this.send(`${sql}; ${this.setUp}`);
    }
    if (effect === 'rollback') return this.end(sql);
    if (effect === 'commit') return this.commit().then(() => (this.hasCommitted = true));

    const reply = this.send(sql, ...rest).then(
      (rows) => {
        this.underWay.delete(reply);
        return rows;
      },
      (error: unknown) => {
        this.underWay.delete(reply);
        if (!followsFailure(error)) this.lastFailure = error;
        throw error;
      },
    );
    this.underWay.add(reply);
    return reply;
  }

  private async commit(): Promise<unknown> {
    if (!this.finish) return this.end('SELECT; COMMIT');

    const { runner, joined } = this;
    let failure: Error | undefined;
    const query: Executor['query'] = (sql, values) =>
      joined.inTurn(async (client) => {
        joined.isOver = true;
        dataSourceOf(runner).logger.logQuery('COMMIT', undefined, runner);
        const { value, commitError } = await queryAndCommit(client, sql, values, this.logger);
        failure = commitError;
        return value;
      });
    this.isEnding = true;
    await this.finish({ query }).finally(() => (this.isEnding = false));
    // A deferred constraint is the app's own, so it gets the error that TypeORM would give.
    if (failure) throw new (await import('typeorm')).QueryFailedError('COMMIT', undefined, failure);
  }

  private end(sql: string): Promise<unknown> {
    this.isEnding = this.joined.isOver = true;
    return this.send(sql).finally(() => (this.isEnding = false));
  }

  /** Rolls back any savepoints that are open, and then the transaction. */
  private async rollBack(): Promise<void> {
    try {
      while (isInTransaction(this.runner)) await this.runner.rollbackTransaction();
    } catch {
      // The connection is gone, and the transaction with it.
    }
  }

  private explained(error: unknown): unknown {
    if (!followsFailure(error) || !this.lastFailure) return error;
    return new PgQueueError(
      'DATABASE_ERROR',
      'A statement of the transaction failed, and its error was caught or not awaited. Nothing was committed.',
      { cause: this.lastFailure },
    );
  }
}

function leftOpen(): PgQueueError {
  return new PgQueueError(
    'INVALID_STATE',
    'The callback left a nested transaction open, so nothing was committed. Await it.',
  );
}

function followsFailure(error: unknown): boolean {
  return hasSqlState(error, IN_FAILED_TRANSACTION);
}
