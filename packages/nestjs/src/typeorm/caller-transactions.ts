import type { DataSource, EntitySubscriberInterface, QueryRunner } from 'typeorm';
import { type CallerTransaction, invalidOption, PgQueueError } from '@pg-queue/common';
import { CommittedWrites } from './committed-writes.js';
import { isInTransaction, JoinedTransaction, notInTransaction } from './joined-transaction.js';

/** Finds the transaction that a call should join, and tells it when that has really committed. */
export class CallerTransactions {
  private readonly joined = new WeakMap<QueryRunner, JoinedTransaction>();
  private readonly committed: CommittedWrites;
  private readonly subscriber: EntitySubscriberInterface = {
    afterTransactionCommit: ({ queryRunner }) => {
      for (const action of this.end(queryRunner)?.onCommit ?? []) action();
    },
    afterTransactionRollback: ({ queryRunner }) => void this.end(queryRunner),
    beforeQuery: ({ queryRunner, query }) => this.joined.get(queryRunner)?.notice(query),
  };

  constructor(
    private readonly dataSource: DataSource,
    private readonly currentManager?: () => unknown,
  ) {
    this.committed = new CommittedWrites(dataSource);
  }

  /** The transaction of `manager`, or with none the ambient one, if there is one. */
  of(manager: unknown): CallerTransaction | undefined {
    if (manager !== undefined) {
      const runner = runnerOf(manager);
      if (runner && isInTransaction(runner)) return this.join(runner).forCall();
      const afterWrite = runner && this.committed.after(runner);
      if (!afterWrite) throw notInTransaction();
      return afterWrite;
    }
    const runner = this.ambientRunner();
    return runner && this.join(runner).forCall();
  }

  /** An ambient transaction on another DataSource belongs to another module, or to none. */
  ambientRunner(): QueryRunner | undefined {
    const manager = this.ambientManager();
    return isTransactionOf(this.dataSource, manager) ? runnerOf(manager) : undefined;
  }

  join(runner: QueryRunner): JoinedTransaction {
    let transaction = this.joined.get(runner);
    if (!transaction) {
      if (!owns(this.dataSource, runner)) throw otherDataSource();
      const { subscribers } = this.dataSource;
      // Checked each time, since initializing a DataSource again replaces the list.
      if (!subscribers.includes(this.subscriber)) subscribers.push(this.subscriber);
      this.joined.set(runner, (transaction = new JoinedTransaction(runner)));
    }
    return transaction;
  }

  private ambientManager(): unknown {
    // typeorm-transactional makes `dataSource.manager` follow its ambient transaction.
    if (!this.currentManager) return this.dataSource.manager;
    const manager = this.currentManager() as { query?: unknown } | null | undefined;
    // Taken for "no transaction", a wrong value would let the jobs of rolled-back work run.
    if (manager == null || typeof manager.query === 'function') return manager;
    const expected = 'an EntityManager (such as txHost.tx) or undefined, and not a promise';
    throw invalidOption('What currentManager returns', expected, manager);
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

/** Whether `manager` is in an open transaction on this `DataSource`. */
export function isTransactionOf(dataSource: DataSource, manager: unknown): boolean {
  const runner = runnerOf(manager);
  // Strictly, as another ORM's client may answer to any property name.
  return runner?.isTransactionActive === true && !runner.isReleased && owns(dataSource, runner);
}

function owns(dataSource: DataSource, runner: QueryRunner): boolean {
  return dataSourceOf(runner).subscribers === dataSource.subscribers;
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
export function dataSourceOf(runner: QueryRunner): DataSource {
  const named = runner as unknown as { dataSource?: DataSource; connection: DataSource };
  return named.dataSource ?? named.connection;
}

function otherDataSource(): PgQueueError {
  return new PgQueueError(
    'NOT_IN_TRANSACTION',
    "The manager's transaction is on another DataSource than this PgQueueModule's. Use the same one, " +
      'or set the option dataSource.',
  );
}
