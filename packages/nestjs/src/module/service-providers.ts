import { type FactoryProvider, Inject, type InjectionToken, type Type } from '@nestjs/common';
import { getPgQueueToken } from '@pg-queue/common';
import { Notifier } from '@pg-queue/notifier';
import { ALL_FEATURES, QueueEngine, type ServiceClass } from '@pg-queue/queue';
import { QueueEvents } from '../events/queue-events.js';
import { QueueService } from '../jobs/queue.service.js';
import type { ModuleRuntime } from './module-runtime.js';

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
