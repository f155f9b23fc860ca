import { type FactoryProvider, Inject, type InjectionToken, type Type } from '@nestjs/common';
import { getPgQueueToken } from '../../../common/src/index.js';
import { Notifier } from '../../../notifier/src/index.js';
import { QueueAdmin, QueueEngine, ScheduleService } from '../../../queue/src/index.js';
import { QueueEvents } from '../events/queue-events.js';
import { QueueService } from '../jobs/queue.service.js';
import type { ModuleRuntime } from './module-runtime.js';

const SERVICES = [
  [QueueEngine, 'engine'],
  [Notifier, 'notifier'],
  [QueueService, 'queue'],
  [QueueAdmin, 'admin'],
  [ScheduleService, 'schedules'],
  [QueueEvents, 'events'],
] as const;

/** Provides the services of the runtime with the token `runtime`, under the module's name. */
export function serviceProviders(module: string, runtime: InjectionToken): FactoryProvider[] {
  return SERVICES.map(([service, member]) => ({
    provide: getPgQueueToken(service, module),
    useFactory: (from: ModuleRuntime) => from[member],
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
