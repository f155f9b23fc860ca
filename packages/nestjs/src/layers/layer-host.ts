import { Logger } from '@nestjs/common';
import pg, { type ClientConfig, type Pool, type PoolConfig } from 'pg';
import { messageOf, PgQueueError, settlesWithin } from '@pg-queue/common';
import { type EngineHost, PoolExecutor } from '@pg-queue/queue';
import type { ClsTransactions } from './cls-transactions.js';
import { CommitWatcher } from './commit-watcher.js';
import type { ClientLayer, DataLayer } from './data-layer.js';
import { LayerTransactions, type Surroundings } from './layer-transactions.js';
import { listenerOf } from './listener-config.js';
import { isPool, pgLayer, surviveLostConnections } from './pg-layer.js';
import { PgQueuePool } from './pg-queue-pool.js';

/** The options of `PgQueueModule` for an app that does not give it a TypeORM `DataSource`. */
export interface LayerSettings {
  schema: string;
  connection: string | PoolConfig | Pool;
  dataLayer?: DataLayer;
  listener?: string | ClientConfig | false;
  currentManager?: () => unknown;
}

/** A host, with what it has opened. */
export interface AppHost extends EngineHost {
  /** Before the engine closes: tells it of the last commits. */
  settle?(): Promise<unknown>;
  /** After the app's last hook. */
  close?(): Promise<unknown>;
}

/** How long each step of closing waits for a database that may be away. */
const CLOSE_STEP_MS = 2000;

const PLACE = `json_build_array(
  current_database(), extract(epoch from pg_postmaster_start_time())::text,
  current_setting('transaction_isolation'))::text`;

/** Gives the engine a pool, and the transactions of a data layer. */
export function layerHost(
  layer: ClientLayer,
  around: Surroundings & Pick<LayerSettings, 'listener'> & Pick<AppHost, 'isolationLevel' | 'pool'>,
): AppHost {
  const { pool, listener, isolationLevel } = around;
  const logger = new Logger('PgQueue');
  const watcher = new CommitWatcher(new PoolExecutor(pool), logger);
  const transactions = new LayerTransactions(layer, watcher, around);
  return {
    logger,
    pool,
    listener: listenerOf(listener, pool),
    isolationLevel,
    transactionOf: (manager) => transactions.of(manager),
    ambientTransaction: () => transactions.ambient(),
    transact: (setUp, work, finish) => transactions.transact(setUp, work, finish),
    settle: () => settlesWithin(watcher.close(), CLOSE_STEP_MS),
  };
}

/** The host for the options `connection` and `dataLayer`. */
export async function connectionHost(
  { connection, dataLayer, listener, schema, ...settings }: LayerSettings,
  cls: ClsTransactions,
): Promise<AppHost> {
  const opened = isPool(connection) ? connection : openPool(connection);
  const layer = dataLayer ?? pgLayer(opened);
  const itsPool = layer.pool === 'connection' ? opened : layer.pool;
  for (const one of [opened, itsPool]) if (one) surviveLostConnections(one);
  const pool = (): Pool | undefined => (opened.ending ? undefined : opened);
  const close = async (): Promise<unknown> =>
    opened !== connection && pool() && settlesWithin(opened.end(), CLOSE_STEP_MS);

  const [database, isolationLevel] = await sharedDatabase(
    new PoolExecutor(pool),
    layer,
    itsPool,
  ).catch(async (error) => {
    await close();
    throw error;
  });
  const currentManager = cls.follow(settings.currentManager, layer);
  const isOnOurPool = itsPool instanceof PgQueuePool;
  const around = { pool, listener, schema, database, isolationLevel, currentManager, isOnOurPool };
  return { ...layerHost(layer, around), asAmbient: cls.lendTo(layer), close };
}

function openPool(connection: string | PoolConfig): Pool {
  const config = typeof connection === 'string' ? { connectionString: connection } : connection;
  // Nobody closes an app whose boot failed, and an idle connection would keep its process alive.
  const pool = new pg.Pool({ allowExitOnIdle: true, ...config, password: config.password });
  // The pool has dropped the idle connection that failed, and opens another when it needs one.
  return pool.on('error', () => undefined);
}

/** The name of the database that both reach, and the isolation level of the layer's transactions. */
async function sharedDatabase(
  pool: PoolExecutor,
  layer: DataLayer,
  itsPool?: Pool,
): Promise<[string, string]> {
  const read = (text: string | null): string[] => JSON.parse(text as string) as string[];
  const [database, server] = read(await pool.query(`select ${PLACE}`));
  let isPoolUsed = !itsPool;
  itsPool?.once('acquire', () => (isPoolUsed = true));
  const [row] = await layer
    // The space keeps a library from parsing it.
    .transaction((tx) => layer.query(tx, `select $1::text || ${PLACE} as reply`, [' ']))
    .then((rows) => {
      if ((rows[0] as { reply?: string } | undefined)?.reply?.startsWith(' [')) return rows;
      throw new Error('it did not pass a text to Postgres and back as it was');
    })
    .catch((cause: unknown) => {
      const message = `The dataLayer (${layer.name}) could not run a transaction: ${messageOf(cause)}`;
      throw new PgQueueError('DATABASE_UNAVAILABLE', message, { cause });
    });
  if (!isPoolUsed) {
    throw new PgQueueError(
      'INVALID_OPTION',
      `The dataLayer (${layer.name}) is on a pool that we were not given, so a lost connection would end the process. ` +
        'Pass its Pool as connection, or as in kyselyLayer(db, pool). On postgres.js, make Kysely with postgresJsDialect(sql).',
    );
  }
  const [itsDatabase, itsServer, isolation] = read((row as { reply: string }).reply);
  if (itsDatabase === database && itsServer === server) return [database!, isolation!];
  throw new PgQueueError(
    'INVALID_OPTION',
    `The dataLayer (${layer.name}) is on the database "${itsDatabase}", and connection is on "${database}"` +
      `${itsServer === server ? '' : ' of another server'}. No worker would see its jobs. Point both at one database.`,
  );
}
