import type { ClientBase } from 'pg';
import type { DataSource, QueryRunner } from 'typeorm';
import { type CallerTransaction, scalarQuery } from '@pg-queue/common';

/**
 * Serves entity subscribers that pass `event.manager` when the write has already committed, as it has
 * under `repository.insert`, which opens no transaction. A refusal would leave a row without its job.
 */
export class CommittedWrites {
  /** Runners that are about to write, outside a transaction. */
  private readonly writing = new WeakSet<QueryRunner>();
  private readonly runners = new WeakMap<QueryRunner, { last: Promise<unknown> }>();

  constructor(private readonly dataSource: DataSource) {
    const begin = ({ queryRunner }: { queryRunner: QueryRunner }): void => {
      this.runners.delete(queryRunner);
      if (queryRunner.isTransactionActive) this.writing.delete(queryRunner);
      else this.writing.add(queryRunner);
    };
    dataSource.subscribers.push({
      beforeInsert: begin,
      beforeUpdate: begin,
      beforeRemove: begin,
      beforeSoftRemove: begin,
      beforeRecover: begin,
      beforeTransactionStart: begin,
      // Not afterInsert and its like, of which the app's subscribers may hear before we do.
      afterQuery: ({ queryRunner, query, success }) => {
        if (!success || queryRunner.isTransactionActive || !this.writing.has(queryRunner)) return;
        if (this.runners.has(queryRunner) || /^\s*select\b/i.test(query)) return;
        this.runners.set(queryRunner, { last: Promise.resolve() });
      },
    });
  }

  /** If the runner's last write has committed, a way to send statements that commit by themselves. */
  after(runner: QueryRunner): CallerTransaction | undefined {
    const line = this.runners.get(runner);
    if (!line) return undefined;
    return {
      query: (sql, values) => {
        // On the writer's own connection: as many writers as the pool has would each wait for a second.
        const send = async (): Promise<string | null> => {
          const client = (await runner.connect()) as ClientBase;
          if (!runner.isReleased && !runner.isTransactionActive) {
            return scalarQuery(client, sql, values);
          }
          // The subscriber did not await the call, and the connection has gone on to other work.
          const spare = this.dataSource.createQueryRunner('master');
          try {
            return await scalarQuery((await spare.connect()) as ClientBase, sql, values);
          } finally {
            await spare.release();
          }
        };
        return (line.last = line.last.then(send, send));
      },
      afterCommit: (action) => action(),
    };
  }
}
