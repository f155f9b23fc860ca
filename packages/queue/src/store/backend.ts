import { ListenerConnection, type NotificationSender } from '@pg-queue/notifier';
import type { EngineSettings } from '../model/engine-options.js';
import type { EngineHost } from '../model/host.js';
import { QueueDatabase } from './calls/queue-database.js';
import { PoolExecutor } from './pool/pool-executor.js';
import { checkSchema, migrate } from './schema/migrator.js';

/** Where an engine keeps its jobs: Postgres or, in an app's tests, memory. */
export interface Backend {
  database: QueueDatabase;
  connection: ListenerConnection;
  /** Takes notifications in place of the pool. */
  sender?: NotificationSender;
  /** Whether there are tables for the features' work loops to look after. */
  needsWorkLoops: boolean;
  prepare(): Promise<void>;
}

export function postgresBackend(settings: EngineSettings, host: EngineHost): Backend {
  const { logger } = host;
  const pool = new PoolExecutor(() => host.pool());
  const database = new QueueDatabase(pool, settings.schema, settings.codec);
  return {
    database,
    connection: new ListenerConnection({ ...host.listener, pool, logger }),
    needsWorkLoops: true,
    async prepare() {
      await pool.adaptToServer();
      if (!settings.migrate) await checkSchema(database);
      else if (await migrate(database)) {
        logger.log(`The queue schema "${settings.schema}" is now up to date.`);
      }
    },
  };
}
