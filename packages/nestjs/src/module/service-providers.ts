import { type FactoryProvider, Inject, type InjectionToken, type Type } from '@nestjs/common';
import { getPgQueueToken } from '@pg-queue/common';
import { Notifier } from '@pg-queue/notifier';
import { ALL_FEATURES, QueueEngine, type ServiceClass } from '@pg-queue/queue';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { QueueEvents } from '../events/queue-events.js';
import { QueueService } from '../jobs/queue.service.js';
import type { TypeOrmDataSource } from '../layers/transaction-type.js';
import { APP_DATA_SOURCE } from '../typeorm/app-data-source.js';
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
    explorer: MethodExplorer,
    options: PgQueueOptions,
    appDataSource?: TypeOrmDataSource,
    standIn?: RuntimeMaker,
  ): Promise<ModuleRuntime> =>
    registry.add(name, async () => {
      if (standIn) return standIn(name, options, appDataSource);
      const engine = await registry.openEngine(name, moduleSettings(options, name), appDataSource);
      const runtime = new ModuleRuntime(name, engine, explorer);
      registry.live$.next(runtime);
      return runtime;
    });
  return {
    provide: getPgQueueToken(ModuleRuntime, name),
    useFactory,
    inject: [
      ModuleRegistry,
      MethodExplorer,
      optionsToken,
      APP_DATA_SOURCE,
      { token: STAND_IN, optional: true },
    ],
  };
}

const SERVICES = new Map<ServiceClass, (runtime: ModuleRuntime) => unknown>([
  [QueueEngine, (runtime) => runtime.engine],
  [Notifier, (runtime) => runtime.notifier],
  [QueueService, (runtime) => runtime.queue],
  [QueueEvents, (runtime) => runtime.events],
]);
for (const service of ALL_FEATURES.flatMap(({ provides = [] }) => provides))
  SERVICES.set(service, (runtime) => runtime.service(service));

/** Provides the services of the runtime with the token `runtime`, under the module's name. */
export function serviceProviders(module: string, runtime: InjectionToken): FactoryProvider[] {
  return Array.from(SERVICES, ([service, useFactory]) => ({
    provide: getPgQueueToken(service, module),
    useFactory,
    inject: [runtime],
  }));
}

/** Injects a service of a named `PgQueueModule`: `@InjectPgQueue(QueueService, 'billing')`. */
export function InjectPgQueue(
  service: Type,
  module: string,
): PropertyDecorator & ParameterDecorator {
  return Inject(getPgQueueToken(service, module));
}
