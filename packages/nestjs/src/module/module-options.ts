import type { ClientConfig, Pool, PoolConfig } from 'pg';
import {
  callback,
  invalidOption,
  moduleName,
  parseOptions,
  PgQueueError,
  type Rule,
} from '@pg-queue/common';
import {
  ENGINE_RULES,
  type EngineOptions,
  type EngineSettings,
  engineSettings,
} from '@pg-queue/queue';
import type { Job } from '../jobs/job.js';
import type { DataLayer } from '../layers/data-layer.js';
import { isPool } from '../layers/pg-layer.js';
import type { TypeOrmDataSource } from '../layers/transaction-type.js';

/** The options of `PgQueueModule`. It works with none. */
export interface PgQueueOptions extends EngineOptions<Job> {
  /** Tells this module from the app's others, each on its own database. */
  name?: string;
  /** Claims, outcomes and enqueues use its pool. Default: the app's default `DataSource`. */
  dataSource?: TypeOrmDataSource;
  /** In place of a `DataSource`: a URL or `pg` config for a pool that we open and close, or the app's own `Pool`. */
  connection?: string | PoolConfig | Pool;
  /** With `connection`: whose transactions `manager` is, as in `prismaLayer(prisma)`. Default: `pg` clients. */
  dataLayer?: DataLayer;
  /**
   * A URL or `pg` config for the one LISTEN connection, to bypass a transaction pooler. `false` polls
   * only. Default: as the pool connects.
   */
  listener?: string | ClientConfig | false;
  /** Gives the ambient transaction's manager. `@nestjs-cls/transactional` and `typeorm-transactional` need none. */
  currentManager?: () => object | undefined;
}

export type ModuleSettings = EngineSettings &
  Pick<PgQueueOptions, 'dataSource' | 'connection' | 'dataLayer' | 'listener' | 'currentManager'>;

const dataSource: Rule<TypeOrmDataSource> = (value, name) => {
  const isDataSource =
    typeof (value as Partial<TypeOrmDataSource> | null)?.createQueryRunner === 'function';
  if (isDataSource) return value as TypeOrmDataSource;
  throw invalidOption(name, 'a TypeORM DataSource (inject a named one in forRootAsync)', value);
};

function address(value: unknown, name: string, otherwise: string): string | ClientConfig {
  // pg would ignore TypeORM's spellings, and connect to its default server or as its default user.
  const isConfig = typeof value === 'object' && value && !('url' in value || 'username' in value);
  if (isConfig) return value;
  if (typeof value === 'string' && /^(postgres(ql)?|socket):/.test(value)) return value;
  // Text that is no URL may still hold a password, so the value is not quoted.
  throw new PgQueueError(
    'INVALID_OPTION',
    `${name} must be a postgres:// URL, a pg config (connectionString, or host, user, …) or ${otherwise}.`,
  );
}

const listener: Rule<string | ClientConfig | false> = (value, name) =>
  value === false ? value : address(value, name, 'false');

const connection: Rule<string | PoolConfig | Pool> = (value, name) => {
  // Another library's client would pass for a config that names nothing, and so for pg's default server.
  const isClient = ['transaction', '$transaction', 'connect'].some(
    (member) => member in Object(value),
  );
  return isPool(value) ? value : address(isClient ? null : value, name, 'a pg Pool');
};

const dataLayer: Rule<DataLayer> = (value, name) => {
  const layer = Object(value) as Record<string, unknown>;
  const methods = ['accepts', 'transaction', 'query'];
  if (methods.every((method) => typeof layer[method] === 'function')) return value as DataLayer;
  throw invalidOption(
    name,
    'a DataLayer, such as prismaLayer(prisma), and not the client itself',
    typeof value,
  );
};

const RULES = {
  ...ENGINE_RULES,
  name: moduleName,
  dataSource,
  connection,
  dataLayer,
  listener,
  currentManager: callback<() => object | undefined>(),
};

export function moduleSettings(options: unknown, name: string): ModuleSettings {
  const parsed = parseOptions(options, RULES, 'PgQueueModule');
  if ((parsed.name ?? name) !== name) {
    const message =
      'PgQueueModule.forRootAsync takes name beside useFactory, not from the factory.';
    throw new PgQueueError('INVALID_OPTION', message);
  }
  if (parsed.connection ? parsed.dataSource : parsed.dataLayer) {
    const message = parsed.connection
      ? 'PgQueueModule takes either dataSource or connection, not both.'
      : "PgQueueModule.dataLayer needs the option connection, for the queue's own statements. Is its variable unset?";
    throw new PgQueueError('INVALID_OPTION', message);
  }
  return { ...parsed, ...engineSettings(parsed) };
}
