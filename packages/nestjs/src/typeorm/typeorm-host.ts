import { Logger } from '@nestjs/common';
import type { Pool } from 'pg';
import type { DataSource } from 'typeorm';
import { PgQueueError } from '@pg-queue/common';
import type { EngineHost } from '@pg-queue/queue';
import { CallerTransactions } from './caller-transactions.js';
import { listenerOf } from './listener-config.js';
import { OwnTransaction } from './own-transaction.js';
import { readFromPrimary } from './read-from-primary.js';
import type { TypeOrmSettings } from './typeorm-settings.js';

/** Gives the engine a TypeORM `DataSource`'s pool and transactions. */
export function typeOrmHost(dataSource: DataSource, settings: TypeOrmSettings): EngineHost {
  // `master` is the pool on the primary, with or without replication.
  const pool = (): Pool | undefined => (dataSource.driver as { master?: Pool }).master;
  if (dataSource.options.type !== 'postgres' || !pool()) {
    throw new PgQueueError(
      'INVALID_OPTION',
      "PgQueueModule needs a dataSource of type 'postgres' that has been initialized.",
    );
  }
  const logger = new Logger('PgQueue');
  const transactions = new CallerTransactions(dataSource, settings.currentManager);

  return {
    logger,
    pool,
    listener: listenerOf(settings.listener, pool),
    readFromPrimary: (work) => readFromPrimary(dataSource, logger, work),
    transactionOf: (manager) => transactions.of(manager),
    ambientTransaction: () => transactions.ambientRunner(),
    isolationLevel: dataSource.options.isolationLevel,
    transact(setUp, work, finish) {
      const runner = dataSource.createQueryRunner('master');
      const joined = transactions.join(runner);
      return new OwnTransaction(runner, joined, setUp, logger).run(
        () => work(runner.manager, joined.access()),
        finish,
      );
    },
  };
}
