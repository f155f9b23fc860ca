import { randomBytes } from 'node:crypto';
import { type DynamicModule, type FactoryProvider, Global, Logger, Module } from '@nestjs/common';
import {
  DEFAULT_MODULE,
  flag,
  getPgQueueToken,
  invalidOption,
  list,
  moduleName,
  parseOptions,
  record,
} from '@pg-queue/common';
import { QueueEngine } from '@pg-queue/queue';
import { openPglite, warmUpPglite } from '@pg-queue/queue/testing';
import { MethodExplorer } from '../discovery/method.explorer.js';
import type { TypeOrmDataSource } from '../layers/transaction-type.js';
import { EngineLifecycle } from '../module/engine.lifecycle.js';
import { moduleSettings } from '../module/module-options.js';
import { ModuleRegistry } from '../module/module-registry.js';
import { ModuleRuntime } from '../module/module-runtime.js';
import { PgQueueCoreModule } from '../module/pg-queue-core.module.js';
import { type RuntimeMaker, serviceProviders, STAND_IN } from '../module/service-providers.js';
import { APP_DATA_SOURCE, appDataSourceModule } from '../typeorm/app-data-source.js';
import { QueueTester } from './queue-tester.js';
import { TestRuntime } from './test-runtime.js';

/** The options of `PgQueueTestingModule`. It works with none. */
export interface PgQueueTestingOptions {
  /** Runs the real engine on the app's `DataSource`, in a schema that closing the app drops. */
  database?: boolean;
  /** Without a database, what `job.completeWith` and transactional steps get as their manager. */
  manager?: object;
  /** The modules to provide even if the test imports no `PgQueueModule` for them. Default `['default']`. */
  modules?: readonly string[];
}

function testingOptions(options: unknown): PgQueueTestingOptions {
  const rules = { database: flag, manager: record, modules: list('names', moduleName) };
  const parsed = parseOptions(options, rules, 'PgQueueTestingModule');
  if (parsed.database && parsed.manager) {
    throw invalidOption('PgQueueTestingModule.manager', 'left out with a database', parsed.manager);
  }
  return parsed;
}

warmUpPglite();

/**
 * Stands in for every `PgQueueModule` of the app under test, keeping their options, or for the lack
 * of one. Import it beside the app's own module.
 */
@Global()
@Module({ imports: [PgQueueCoreModule] })
export class PgQueueTestingModule {
  /** By default it runs on PGlite, and needs no server. */
  static forRoot(options?: PgQueueTestingOptions): DynamicModule {
    const checked = testingOptions(options);
    const providers = [
      standInProvider(checked),
      ...[...new Set(checked.modules ?? [DEFAULT_MODULE])].flatMap(ownServices),
      TESTER,
    ];
    return {
      module: this,
      imports: [appDataSourceModule()],
      providers,
      exports: providers.map(({ provide }) => provide),
    };
  }
}

function standInProvider({ database, manager }: PgQueueTestingOptions): FactoryProvider {
  const useFactory =
    (registry: ModuleRegistry, explorer: MethodExplorer): RuntimeMaker =>
    async (name, options, appDataSource) => {
      if (database) {
        const given = moduleSettings(options, name);
        const schema = `pgqueue_test_${randomBytes(6).toString('hex')}`;
        const settings = { ...given, schema, migrate: true };
        const engine = await registry.openEngine(name, settings, appDataSource);
        return TestRuntime.open(name, engine, explorer, (used) => used.drop());
      }
      // Here the app's client is a mock, and its URLs may be unset.
      const given = moduleSettings(
        {
          ...options,
          dataSource: undefined,
          connection: undefined,
          dataLayer: undefined,
          listener: undefined,
        },
        name,
      );
      const pglite = openPglite(new Logger('PgQueue'), manager);
      const engine = new QueueEngine({ ...given, schema: pglite.schema }, pglite.host);
      return TestRuntime.open(name, engine, explorer, () => Promise.resolve(pglite.close()));
    };
  return { provide: STAND_IN, useFactory, inject: [ModuleRegistry, MethodExplorer] };
}

/** The services of the app's module of this name or, if the test imports none, of one with no options. */
function ownServices(name: string): FactoryProvider[] {
  const runtime: FactoryProvider = {
    provide: Symbol(name),
    useFactory: (
      registry: ModuleRegistry,
      make: RuntimeMaker,
      existing?: ModuleRuntime,
      dataSource?: TypeOrmDataSource,
    ) => existing ?? registry.add(name, () => make(name, {}, dataSource)),
    inject: [
      ModuleRegistry,
      STAND_IN,
      { token: getPgQueueToken(ModuleRuntime, name), optional: true },
      APP_DATA_SOURCE,
    ],
  };
  return [runtime, ...serviceProviders(name, runtime.provide)];
}

const TESTER: FactoryProvider = {
  provide: QueueTester,
  useFactory: (registry: ModuleRegistry, lifecycle: EngineLifecycle) =>
    new QueueTester(registry, lifecycle, DEFAULT_MODULE),
  inject: [ModuleRegistry, EngineLifecycle],
};
