import type { FactoryProvider, InjectionToken } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import type { DataSource } from 'typeorm';
import { getPgQueueToken, PgQueueError } from '@pg-queue/common';
import { QueueEngine } from '@pg-queue/queue';
import { APP_DATA_SOURCE } from '../typeorm/app-data-source.js';
import { followingCls } from '../typeorm/cls-transactions.js';
import { typeOrmHost } from '../typeorm/typeorm-host.js';
import { moduleSettings, type PgQueueOptions } from './module-options.js';
import { ModuleRegistry } from './module-registry.js';
import { ModuleRuntime } from './module-runtime.js';

/** Makes a module's runtime. */
export type RuntimeMaker = (
  name: string,
  options: PgQueueOptions,
  appDataSource: DataSource | undefined,
) => Promise<ModuleRuntime>;

/** If the app has a `RuntimeMaker` under this token, as a test's does, every module uses that. */
export const STAND_IN = Symbol.for('nestjs-pg-queue.stand-in');

/** Provides the runtime of the module with this name, whose options have this token. */
export function runtimeProvider(name: string, optionsToken: InjectionToken): FactoryProvider {
  const useFactory = (
    registry: ModuleRegistry,
    modules: ModulesContainer,
    options: PgQueueOptions,
    appDataSource?: DataSource,
    standIn?: RuntimeMaker,
  ): Promise<ModuleRuntime> => {
    const make = standIn ?? liveRuntimeMaker(registry, modules);
    return registry.add(name, () => make(name, options, appDataSource));
  };
  return {
    provide: getPgQueueToken(ModuleRuntime, name),
    useFactory,
    inject: [
      ModuleRegistry,
      ModulesContainer,
      optionsToken,
      APP_DATA_SOURCE,
      { token: STAND_IN, optional: true },
    ],
  };
}

/** The schema is ready before anything is injected, so even a provider's factory can enqueue. */
function liveRuntimeMaker(registry: ModuleRegistry, modules: ModulesContainer): RuntimeMaker {
  return async (name, options, appDataSource) => {
    const settings = moduleSettings(options, name);
    const dataSource = requireDataSource(settings.dataSource ?? appDataSource);
    registry.reserveSchema(name, dataSource, settings.schema);
    const host = typeOrmHost(dataSource, followingCls(settings, dataSource, modules));
    const engine = new QueueEngine(settings, host);
    await engine.prepare();
    const runtime = new ModuleRuntime(name, engine);
    registry.live$.next(runtime);
    return runtime;
  };
}

export function requireDataSource(dataSource: DataSource | undefined): DataSource {
  if (dataSource) return dataSource;
  throw new PgQueueError(
    'INVALID_OPTION',
    'PgQueueModule found no DataSource. Import TypeOrmModule.forRoot(), or set the option dataSource.',
  );
}
