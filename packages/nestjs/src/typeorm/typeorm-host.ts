import { Logger } from '@nestjs/common';
import type { Pool } from 'pg';
import type { DataSource } from 'typeorm';
import { PgQueueError } from '@pg-queue/common';
import type { EngineHost } from '@pg-queue/queue';
import type { ClsTransactions } from '../layers/cls-transactions.js';
import type { LayerSettings } from '../layers/layer-host.js';
import { listenerOf } from '../layers/listener-config.js';
import { CallerTransactions, isTransactionOf } from './caller-transactions.js';
import { OwnTransaction } from './own-transaction.js';
import { readFromPrimary } from './read-from-primary.js';

/**
 * Gives the engine a TypeORM `DataSource`'s pool and transactions. It is no `DataLayer`, because TypeORM
 * offers more: an event for each commit, and the connection itself, which saves round trips.
 */
export function typeOrmHost(
  dataSource: DataSource,
  settings: Pick<LayerSettings, 'listener' | 'currentManager'>,
  cls: ClsTransactions,
): EngineHost {
  // `master` is the pool on the primary, with or without replication.
  const pool = (): Pool | undefined => (dataSource.driver as { master?: Pool }).master;
  if (dataSource.options.type !== 'postgres' || !pool()) {
    throw new PgQueueError(
      'INVALID_OPTION',
      "PgQueueModule needs a dataSource of type 'postgres' that has been initialized.",
    );
  }
  const logger = new Logger('PgQueue');
  const currentManager = cls.follow(settings.currentManager, {
    isRoot: (client) => client instanceof dataSource.manager.constructor,
    isTransaction: (tx) => isTransactionOf(dataSource, tx),
    // An app may use typeorm-transactional too.
    otherwise: () => dataSource.manager,
  });
  const transactions = new CallerTransactions(dataSource, currentManager);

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
