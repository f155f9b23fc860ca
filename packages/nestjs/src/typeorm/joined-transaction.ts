import type { ClientBase } from 'pg';
import type { QueryRunner } from 'typeorm';
import { type CallerTransaction, PgQueueError, scalarQuery } from '@pg-queue/common';

// Postgres's own grammar, so that nothing depends on how TypeORM spells these.
const EFFECTS = [
  ['begin', /^\s*(begin|start transaction)\b/i],
  ['commit', /^\s*(commit|end)( work| transaction)?[\s;]*$/i],
  ['rollback', /^\s*(rollback|abort)( work| transaction)?[\s;]*$/i],
  ['rollback to', /^\s*rollback( work| transaction)? to\b/i],
] as const;

/** What a statement does to its transaction, if anything. */
export function effectOf(sql: string): (typeof EFFECTS)[number][0] | undefined {
  return EFFECTS.find(([, spelling]) => spelling.test(sql))?.[0];
}

/** Our statements in one TypeORM transaction, and what waits for its commit. */
export class JoinedTransaction {
  readonly onCommit: (() => void)[] = [];
  isOver = false;
  private savepointRollbacks = 0;
  private last: Promise<unknown> = Promise.resolve();

  constructor(private readonly runner: QueryRunner) {}

  /** Sees each of TypeORM's statements before it is sent, while the runner still looks active. */
  notice(sql: string): void {
    const effect = effectOf(sql);
    if (effect === 'commit' || effect === 'rollback') this.isOver = true;
    else if (effect === 'rollback to') this.savepointRollbacks++;
  }

  /** For one call. What it has not sent when its savepoint rolls back must not land outside it. */
  forCall(): CallerTransaction {
    const rollbacks = this.savepointRollbacks;
    return this.access(() => this.savepointRollbacks === rollbacks);
  }

  access(isWanted?: () => boolean): CallerTransaction {
    return {
      query: (sql, values) => this.inTurn((client) => scalarQuery(client, sql, values), isWanted),
      afterCommit: (action) => (this.isOver ? action() : void this.onCommit.push(action)),
    };
  }

  /** Statements go one at a time, as pg requires, and past TypeORM's logger, which prints payloads. */
  inTurn<T>(use: (client: ClientBase) => Promise<T>, isWanted = (): boolean => true): Promise<T> {
    const send = async (): Promise<T> => {
      const client = (await this.runner.connect()) as ClientBase;
      // A released runner still hands out its old client, which may be in someone else's transaction.
      if (this.isOver || !isInTransaction(this.runner) || !isWanted()) throw notInTransaction();
      return use(client);
    };
    return (this.last = this.last.then(send, send));
  }
}

export function isInTransaction(runner: QueryRunner): boolean {
  return runner.isTransactionActive && !runner.isReleased;
}

export function notInTransaction(): PgQueueError {
  return new PgQueueError(
    'NOT_IN_TRANSACTION',
    'The manager is in no open transaction. Pass the one that dataSource.transaction() gives its ' +
      'callback and await the call there, or leave the option out. dataSource.manager and the ' +
      'manager of an injected repository are in none. For another library than TypeORM, set the options connection and dataLayer.',
  );
}
