import type { ClientBase, Pool, PoolClient } from 'pg';
import type { DataSource, EntitySubscriberInterface, QueryRunner } from 'typeorm';
import { PgQueueError, warnOnce } from '@pg-queue/common';
import type { ClsTransactions } from '../layers/cls-transactions.js';
import type { ClientLayer } from '../layers/data-layer.js';
import { type AppHost, layerHost, type LayerSettings } from '../layers/layer-host.js';
import { queryRows } from '../layers/pg-layer.js';
import { PgSession, refusal } from '../layers/pg-session.js';
import { CommittedWrites } from './committed-writes.js';
import { readFromPrimary } from './read-from-primary.js';

const UNTAPPED =
  "This version of TypeORM does not show us a transaction's statements. completeWith and " +
  'transactional steps are still atomic, but slower, and a write that they do not await may commit apart.';

/** TypeORM, where a transaction is a query runner. */
function typeOrmLayer(dataSource: DataSource): ClientLayer<QueryRunner> {
  /** Of the runners whose transactions we have joined. */
  const sessions = new WeakMap<QueryRunner, PgSession>();
  const connectionOf = async (runner: QueryRunner): Promise<ClientBase> => {
    const client = (await runner.connect()) as ClientBase;
    sessions.set(runner, PgSession.of(client));
    // A DataSource that is initialized again has a new list.
    if (!dataSource.subscribers.includes(subscriber)) dataSource.subscribers.push(subscriber);
    return client;
  };
  const subscriber: EntitySubscriberInterface = {
    beforeQuery: ({ queryRunner, query }) => sessions.get(queryRunner)?.sending(query),
    afterQuery: ({ queryRunner, query }) => sessions.get(queryRunner)?.saw(query),
  };
  dataSource.subscribers.push(subscriber);
  return {
    name: 'TypeORM',
    client: dataSource.manager,
    accepts: (value) => isTransactionOf(dataSource, runnerOf(value)),
    connectionOf,
    query: async (runner, sql, values) => queryRows(await connectionOf(runner), sql, values),
    transaction(work) {
      return this.tapped!(work, (client) => client);
    },
    async tapped(work, tap) {
      const runner = dataSource.createQueryRunner('master');
      try {
        const client = tap((await connectionOf(runner)) as PoolClient);
        // The runner is our own, and sends each statement to what this gives.
        runner.connect = () => Promise.resolve(client);
        const release = runner.release.bind(runner);
        runner.release = () => {
          // As when the callback releases it. The client's next taker would commit the callback's writes.
          if (isInTransaction(runner)) void client.end();
          return release();
        };
        await runner.startTransaction();
        const value = await work(runner);
        await runner.commitTransaction();
        if (!runner.isTransactionActive) return value;
        const message = 'The callback left a nested transaction open, so nothing was committed.';
        throw new PgQueueError('INVALID_STATE', `${message} Await it.`);
      } catch (error) {
        await rollBack(runner).catch(() => undefined);
        throw error;
      } finally {
        await runner.release();
      }
    },
  };
}

/** Savepoints first. If it fails, the connection is gone, and the transaction with it. */
async function rollBack(runner: QueryRunner): Promise<void> {
  while (isInTransaction(runner)) await runner.rollbackTransaction();
}

/** The host for a `DataSource`, whose users give and get an `EntityManager` in place of its runner. */
export function typeOrmHost(
  dataSource: DataSource,
  { listener, schema, ...settings }: Pick<LayerSettings, 'listener' | 'schema' | 'currentManager'>,
  cls: ClsTransactions,
): AppHost {
  // `master` is the pool on the primary, with or without replication.
  const pool = (): Pool | undefined => (dataSource.driver as { master?: Pool }).master;
  if (dataSource.options.type !== 'postgres' || !pool()) {
    throw new PgQueueError(
      'INVALID_OPTION',
      "PgQueueModule needs a dataSource of type 'postgres' that has been initialized.",
    );
  }
  const layer = typeOrmLayer(dataSource);
  const isRoot = (client: object): boolean => client instanceof dataSource.manager.constructor;
  const ambient = cls.follow(settings.currentManager, layer, isRoot);
  const currentManager = (): unknown => {
    // typeorm-transactional makes `dataSource.manager` follow its ambient transaction.
    const manager = ambient?.() ?? (settings.currentManager ? undefined : dataSource.manager);
    if (typeof (Object(manager) as { query?: unknown }).query !== 'function') return manager;
    // An ambient transaction on another DataSource belongs to another module, or to none.
    return layer.accepts(manager as object) ? runnerOf(manager) : undefined;
  };
  const { isolationLevel } = dataSource.options;
  const onUntapped = (): void => warnOnce(host.logger, UNTAPPED);
  const host = layerHost(layer, {
    pool,
    listener,
    schema,
    isolationLevel,
    currentManager,
    onUntapped,
  });
  const committed = new CommittedWrites(dataSource);

  return {
    ...host,
    asAmbient: cls.lendTo(layer),
    readFromPrimary: (work) => readFromPrimary(dataSource, host.logger, work),
    transact: (setUp, work, finish) =>
      host.transact(setUp, (runner, sql) => work((runner as QueryRunner).manager, sql), finish),
    transactionOf(manager) {
      const runner = runnerOf(manager);
      if (manager === undefined || isTransactionOf(dataSource, runner)) {
        return host.transactionOf(runner);
      }
      const afterWrite = runner && committed.after(runner);
      if (afterWrite) return afterWrite;
      throw refusal(
        runner && isInTransaction(runner)
          ? "is on another DataSource than this PgQueueModule's. Use the same one, or set the option dataSource"
          : 'is in no open transaction. dataSource.manager and that of an injected repository never are. ' +
              'For another library than TypeORM, set the options connection and dataLayer',
      );
    },
  };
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

/** A released runner still hands out its old client, which may be in someone else's transaction. */
function isInTransaction(runner: QueryRunner): boolean {
  // Strictly, as another ORM's client may answer to any property name.
  return runner.isTransactionActive === true && !runner.isReleased;
}

function isTransactionOf(dataSource: DataSource, runner: QueryRunner | undefined): boolean {
  if (!runner || !isInTransaction(runner)) return false;
  // TypeORM 1 calls it `dataSource`, and 0.3 `connection`.
  const named = runner as unknown as { dataSource?: DataSource; connection: DataSource };
  return (named.dataSource ?? named.connection).subscribers === dataSource.subscribers;
}
