import type { ClientBase } from 'pg';
import type { DataSource, EntitySubscriberInterface, QueryRunner } from 'typeorm';
import { type CallerTransaction, scalarQuery } from '@pg-queue/common';

/**
 * Serves entity subscribers that pass `event.manager` when the write has already committed, as it has
 * under `repository.insert`, which opens no transaction. A refusal would leave a row without its job.
 */
export class CommittedWrites {
  private readonly runners = new WeakMap<QueryRunner, { last: Promise<unknown> }>();

  constructor(private readonly dataSource: DataSource) {
    const forget = ({ queryRunner }: { queryRunner: QueryRunner }): void =>
      void this.runners.delete(queryRunner);
    const note = ({ queryRunner }: { queryRunner: QueryRunner }): void => {
      if (queryRunner.isTransactionActive || this.runners.has(queryRunner)) return;
      this.runners.set(queryRunner, { last: Promise.resolve() });
    };
    const subscriber: EntitySubscriberInterface = {
      beforeInsert: forget,
      beforeUpdate: forget,
      beforeRemove: forget,
      beforeSoftRemove: forget,
      beforeRecover: forget,
      beforeTransactionStart: forget,
      afterInsert: note,
      afterUpdate: note,
      afterRemove: note,
      afterSoftRemove: note,
      afterRecover: note,
    };
    // First in the list, so that it has seen each event before the app's subscribers do.
    dataSource.subscribers.unshift(subscriber);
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
