import type { FactoryProvider, InjectionToken } from '@nestjs/common';
import { getPgQueueToken } from '@pg-queue/common';
import { QueueEngine } from '@pg-queue/queue';
import type { TypeOrmDataSource } from '../layers/transaction-type.js';
import { APP_DATA_SOURCE } from '../typeorm/app-data-source.js';
import { AppHosts } from './app-hosts.js';
import { moduleSettings, type PgQueueOptions } from './module-options.js';
import { ModuleRegistry } from './module-registry.js';
import { ModuleRuntime } from './module-runtime.js';

/** Makes a module's runtime. */
export type RuntimeMaker = (
  name: string,
  options: PgQueueOptions,
  appDataSource: TypeOrmDataSource | undefined,
) => Promise<ModuleRuntime>;

/** If the app has a `RuntimeMaker` under this token, as a test's does, every module uses that. */
export const STAND_IN = Symbol.for('nestjs-pg-queue.stand-in');

/** Provides the runtime of the module with this name, whose options have this token. */
export function runtimeProvider(name: string, optionsToken: InjectionToken): FactoryProvider {
  const useFactory = (
    registry: ModuleRegistry,
    hosts: AppHosts,
    options: PgQueueOptions,
    appDataSource?: TypeOrmDataSource,
    standIn?: RuntimeMaker,
  ): Promise<ModuleRuntime> => {
    const make = standIn ?? liveRuntimeMaker(registry, hosts);
    return registry.add(name, () => make(name, options, appDataSource));
  };
  return {
    provide: getPgQueueToken(ModuleRuntime, name),
    useFactory,
    inject: [
      ModuleRegistry,
      AppHosts,
      optionsToken,
      APP_DATA_SOURCE,
      { token: STAND_IN, optional: true },
    ],
  };
}

/** The schema is ready before anything is injected, so even a provider's factory can enqueue. */
function liveRuntimeMaker(registry: ModuleRegistry, hosts: AppHosts): RuntimeMaker {
  return async (name, options, appDataSource) => {
    const settings = moduleSettings(options, name);
    const host = await hosts.open(settings, appDataSource);
    const engine = new QueueEngine(settings, host);
    try {
      const place = settings.connection ?? settings.dataSource ?? appDataSource;
      registry.reserveSchema(name, place, settings.schema);
      await engine.prepare();
    } catch (error) {
      await host.close?.();
      throw error;
    }
    const runtime = new ModuleRuntime(name, engine);
    registry.live$.next(runtime);
    return runtime;
  };
}
