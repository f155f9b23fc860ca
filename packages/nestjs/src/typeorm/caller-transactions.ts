import type { ClientBase } from 'pg';
import type { DataSource, EntitySubscriberInterface, QueryRunner } from 'typeorm';
import {
  type CallerTransaction,
  PgQueueError,
  scalarQuery,
  type SqlValue,
} from '../../../common/src/index.js';

/** Our statements in one TypeORM transaction, and what waits for its commit. */
class JoinedTransaction implements CallerTransaction {
  readonly onCommit: (() => void)[] = [];
  isOver = false;
  private last: Promise<unknown> = Promise.resolve();

  constructor(private readonly runner: QueryRunner) {}

  /** One at a time, as pg requires. It goes past TypeORM's logger, which would print payloads. */
  query(sql: string, values?: readonly SqlValue[]): Promise<string | null> {
    const send = async (): Promise<string | null> => {
      const client = (await this.runner.connect()) as ClientBase;
      // A released runner still hands out its old client, which may be in someone else's transaction.
      if (this.isOver || !isInTransaction(this.runner)) throw notInTransaction();
      return scalarQuery(client, sql, values);
    };
    return (this.last = this.last.then(send, send));
  }

  afterCommit(action: () => void): void {
    if (this.isOver) action();
    else this.onCommit.push(action);
  }
}

/** Finds the transaction that a call should join, and tells it when that has really committed. */
export class CallerTransactions {
  private readonly joined = new WeakMap<QueryRunner, JoinedTransaction>();
  private readonly subscriber: EntitySubscriberInterface = {
    afterTransactionCommit: ({ queryRunner }) => {
      for (const action of this.end(queryRunner)?.onCommit ?? []) action();
    },
    afterTransactionRollback: ({ queryRunner }) => void this.end(queryRunner),
    // A COMMIT has been sent while the runner still calls its transaction active.
    beforeQuery: ({ queryRunner, query }) => {
      const transaction =
        (query === 'COMMIT' || query === 'ROLLBACK') && this.joined.get(queryRunner);
      if (transaction) transaction.isOver = true;
    },
  };

  constructor(
    private readonly dataSource: DataSource,
    private readonly currentManager?: () => unknown,
  ) {}

  /** The transaction of `manager`, or with none the ambient one, if there is one. */
  of(manager: unknown): CallerTransaction | undefined {
    if (manager !== undefined) {
      const runner = runnerOf(manager);
      if (!runner || !isInTransaction(runner)) throw notInTransaction();
      return this.join(runner);
    }
    // typeorm-transactional makes `dataSource.manager` follow its ambient transaction.
    const runner = runnerOf(this.currentManager ? this.currentManager() : this.dataSource.manager);
    return runner && isInTransaction(runner) ? this.join(runner) : undefined;
  }

  join(runner: QueryRunner): CallerTransaction {
    let transaction = this.joined.get(runner);
    if (!transaction) {
      const { subscribers } = dataSourceOf(runner);
      if (subscribers !== this.dataSource.subscribers) throw otherDataSource();
      // Checked each time, since initializing a DataSource again replaces the list.
      if (!subscribers.includes(this.subscriber)) subscribers.push(this.subscriber);
      this.joined.set(runner, (transaction = new JoinedTransaction(runner)));
    }
    return transaction;
  }

  /** TypeORM reports the end of a savepoint in the same way, but the transaction is then still active. */
  private end(runner: QueryRunner): JoinedTransaction | undefined {
    const transaction = this.joined.get(runner);
    if (!transaction || runner.isTransactionActive) return undefined;
    this.joined.delete(runner);
    transaction.isOver = true;
    return transaction;
  }
}

/** The query runner of an `EntityManager`, a `Repository` or a `QueryRunner`. */
function runnerOf(source: unknown): QueryRunner | undefined {
  if (typeof source !== 'object' || source === null) return undefined;
  if ('isTransactionActive' in source) return source as QueryRunner;
  const { queryRunner, manager } = source as {
    queryRunner?: QueryRunner;
    manager?: { queryRunner?: QueryRunner };
  };
  return queryRunner ?? manager?.queryRunner;
}

/** TypeORM 1 calls it `dataSource`, and 0.3 `connection`. */
function dataSourceOf(runner: QueryRunner): DataSource {
  const named = runner as unknown as { dataSource?: DataSource; connection: DataSource };
  return named.dataSource ?? named.connection;
}

function isInTransaction(runner: QueryRunner): boolean {
  return runner.isTransactionActive && !runner.isReleased;
}

function notInTransaction(): PgQueueError {
  return new PgQueueError(
    'NOT_IN_TRANSACTION',
    'The manager is in no open transaction. Pass the one that dataSource.transaction() gives its ' +
      'callback and await the call there, or leave the option out. dataSource.manager and the ' +
      'manager of an injected repository are in none.',
  );
}

function otherDataSource(): PgQueueError {
  return new PgQueueError(
    'NOT_IN_TRANSACTION',
    "The manager's transaction is on another DataSource than this PgQueueModule's. Use the same one, " +
      'or set the option dataSource.',
  );
}
