import type { ClientConfig } from 'pg';
import type { DataSource, EntityManager } from 'typeorm';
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

/** The options of `PgQueueModule`. It works with none. */
export interface PgQueueOptions extends EngineOptions<Job> {
  /** Tells this module from the app's others, each on its own database. */
  name?: string;
  /** Claims, outcomes and enqueues use its pool. Default: the app's default `DataSource`. */
  dataSource?: DataSource;
  /**
   * A URL or `pg` config for the one LISTEN connection, to bypass a transaction pooler. `false` polls
   * only. Default: as the `DataSource` connects.
   */
  listener?: string | ClientConfig | false;
  /** Gives the ambient transaction's manager. `@nestjs-cls/transactional` and `typeorm-transactional` need none. */
  currentManager?: () => EntityManager | undefined;
}

export type ModuleSettings = EngineSettings &
  Pick<PgQueueOptions, 'dataSource' | 'listener' | 'currentManager'>;

const dataSource: Rule<DataSource> = (value, name) => {
  const isDataSource =
    typeof (value as Partial<DataSource> | null)?.createQueryRunner === 'function';
  if (isDataSource) return value as DataSource;
  throw invalidOption(name, 'a TypeORM DataSource (inject a named one in forRootAsync)', value);
};

const listener: Rule<string | ClientConfig | false> = (value, name) => {
  // pg would ignore TypeORM's spellings, and connect to its default server or as its default user.
  const isConfig = typeof value === 'object' && value && !('url' in value || 'username' in value);
  if (value === false || isConfig) return value;
  if (typeof value === 'string' && /^(postgres(ql)?|socket):/.test(value)) return value;
  // Text that is no URL may still hold a password, so the value is not quoted.
  throw new PgQueueError(
    'INVALID_OPTION',
    `${name} must be a postgres:// URL, a pg config (connectionString, or host, user, …) or false.`,
  );
};

const RULES = {
  ...ENGINE_RULES,
  name: moduleName,
  dataSource,
  listener,
  currentManager: callback<() => EntityManager | undefined>(),
};

export function moduleSettings(options: unknown, name: string): ModuleSettings {
  const parsed = parseOptions(options, RULES, 'PgQueueModule');
  if ((parsed.name ?? name) !== name) {
    const message =
      'PgQueueModule.forRootAsync takes name beside useFactory, not from the factory.';
    throw new PgQueueError('INVALID_OPTION', message);
  }
  return { ...parsed, ...engineSettings(parsed) };
}
