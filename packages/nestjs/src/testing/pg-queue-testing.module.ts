import { randomBytes } from 'node:crypto';
import { type DynamicModule, type FactoryProvider, Global, Logger, Module } from '@nestjs/common';
import { DEFAULT_MODULE, getPgQueueToken } from '@pg-queue/common';
import { QueueEngine } from '@pg-queue/queue';
import { openPglite, warmUpPglite } from '@pg-queue/queue/testing';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { JobHandlerExplorer } from '../jobs/job-handler.explorer.js';
import type { TypeOrmDataSource } from '../layers/transaction-type.js';
import { AppHosts } from '../module/app-hosts.js';
import { appMethodsOf } from '../module/app-methods.js';
import { EngineLifecycle } from '../module/engine.lifecycle.js';
import { moduleSettings } from '../module/module-options.js';
import { ModuleRegistry } from '../module/module-registry.js';
import { ModuleRuntime } from '../module/module-runtime.js';
import { PgQueueCoreModule } from '../module/pg-queue-core.module.js';
import { type RuntimeMaker, STAND_IN } from '../module/runtime-provider.js';
import { serviceProviders } from '../module/service-providers.js';
import { APP_DATA_SOURCE, appDataSourceModule } from '../typeorm/app-data-source.js';
import { QueueTester } from './queue-tester.js';
import { TestRuntime } from './test-runtime.js';
import { type PgQueueTestingOptions, testingOptions } from './testing-options.js';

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
    (hosts: AppHosts, explorer: MethodExplorer): RuntimeMaker =>
    async (name, options, appDataSource) => {
      const methods = appMethodsOf(name, explorer);
      if (database) {
        const given = moduleSettings(options, name);
        const schema = `pgqueue_test_${randomBytes(6).toString('hex')}`;
        const settings = { ...given, schema, migrate: true };
        const engine = new QueueEngine(settings, await hosts.open(settings, appDataSource));
        await engine.prepare();
        return TestRuntime.open(name, engine, methods, (used) => used.drop());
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
      return TestRuntime.open(name, engine, methods, () => Promise.resolve(pglite.close()));
    };
  return { provide: STAND_IN, useFactory, inject: [AppHosts, MethodExplorer] };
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
  useFactory: (
    registry: ModuleRegistry,
    handlers: JobHandlerExplorer,
    lifecycle: EngineLifecycle,
    methods: MethodExplorer,
  ) => new QueueTester({ registry, handlers, lifecycle, methods }, DEFAULT_MODULE),
  inject: [ModuleRegistry, JobHandlerExplorer, EngineLifecycle, MethodExplorer],
};
