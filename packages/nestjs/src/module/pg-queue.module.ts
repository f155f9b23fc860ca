import {
  ConfigurableModuleBuilder,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
  Global,
  Module,
} from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { DataSource } from 'typeorm';
import { PgQueueError } from '../../../common/src/index.js';
import { Notifier } from '../../../notifier/src/index.js';
import { QueueAdmin, QueueEngine, ScheduleService } from '../../../queue/src/index.js';
import { MethodExplorer } from '../discovery/method.explorer.js';
import { JobHandlerExplorer } from '../jobs/job-handler.explorer.js';
import { QueueService } from '../jobs/queue.service.js';
import { OnNotifyExplorer } from '../notifications/on-notify.explorer.js';
import { SCHEDULE_PROVIDERS } from '../schedules/schedule.providers.js';
import { typeOrmHost } from '../typeorm/typeorm-host.js';
import { EngineLifecycle } from './engine.lifecycle.js';
import { moduleSettings, type PgQueueOptions } from './module-options.js';
import { OutermostHooksModule } from './outermost-hooks.module.js';

/** A class for `useClass` or `useExisting` in `forRootAsync`. */
export interface PgQueueOptionsFactory {
  createPgQueueOptions(): PgQueueOptions | Promise<PgQueueOptions>;
}

/** The argument of `PgQueueModule.forRootAsync`. */
export type PgQueueAsyncOptions = ConfigurableModuleAsyncOptions<
  PgQueueOptions,
  'createPgQueueOptions'
>;

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<PgQueueOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createPgQueueOptions')
    .build();

/** The schema is ready before anything is injected, so even a provider's factory can enqueue. */
async function createEngine(
  options: PgQueueOptions,
  appDataSource?: DataSource,
): Promise<QueueEngine> {
  const settings = moduleSettings(options);
  const dataSource = settings.dataSource ?? appDataSource;
  if (!dataSource) {
    throw new PgQueueError(
      'INVALID_OPTION',
      'PgQueueModule found no DataSource. Import TypeOrmModule.forRoot(), or set the option dataSource.',
    );
  }
  const engine = new QueueEngine(settings, typeOrmHost(dataSource, settings));
  await engine.prepare();
  return engine;
}

/** Background jobs and notifications on the app's Postgres. Import it once, in the root module. */
@Global()
@Module({
  imports: [DiscoveryModule, OutermostHooksModule],
  providers: [
    {
      provide: QueueEngine,
      useFactory: createEngine,
      inject: [MODULE_OPTIONS_TOKEN, { token: DataSource, optional: true }],
    },
    {
      provide: Notifier,
      useFactory: (engine: QueueEngine) => engine.notifier,
      inject: [QueueEngine],
    },
    {
      provide: QueueAdmin,
      useFactory: (engine: QueueEngine) => new QueueAdmin(engine.database),
      inject: [QueueEngine],
    },
    QueueService,
    MethodExplorer,
    JobHandlerExplorer,
    OnNotifyExplorer,
    ...SCHEDULE_PROVIDERS,
    EngineLifecycle,
  ],
  exports: [QueueEngine, Notifier, QueueService, QueueAdmin, ScheduleService],
})
export class PgQueueModule extends ConfigurableModuleClass {
  /** A wrong option fails the boot, naming it. */
  static override forRoot(options: PgQueueOptions = {}): DynamicModule {
    // Through a factory, so that Nest does not serialize a DataSource to identify the module.
    return super.forRootAsync({ useFactory: () => options });
  }

  /** Takes the options from other providers. */
  static override forRootAsync(options: PgQueueAsyncOptions): DynamicModule {
    return super.forRootAsync(options);
  }
}
