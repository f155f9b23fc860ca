import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type DynamicModule,
  Global,
  Module,
} from '@nestjs/common';
import { DEFAULT_MODULE, moduleName } from '@pg-queue/common';
import { appDataSourceModule } from '../typeorm/app-data-source.js';
import type { PgQueueOptions } from './module-options.js';
import { PgQueueCoreModule } from './pg-queue-core.module.js';
import { runtimeProvider, serviceProviders } from './service-providers.js';

/** A class for `useClass` or `useExisting` in `forRootAsync`. */
export interface PgQueueOptionsFactory {
  createPgQueueOptions(): PgQueueOptions | Promise<PgQueueOptions>;
}

/** The argument of `PgQueueModule.forRootAsync`. A `name` goes here, beside the factory. */
export type PgQueueAsyncOptions = Pick<PgQueueOptions, 'name'> &
  ConfigurableModuleAsyncOptions<PgQueueOptions, 'createPgQueueOptions'>;

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<PgQueueOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createPgQueueOptions')
    .build();

/** Background jobs and notifications on the app's Postgres. Import it in the root module. */
@Global()
@Module({ imports: [PgQueueCoreModule] })
export class PgQueueModule extends ConfigurableModuleClass {
  /** A wrong option fails the boot, naming it. */
  static override forRoot(options: PgQueueOptions = {}): DynamicModule {
    // Through a factory, so that Nest does not serialize a DataSource to identify the module.
    return this.forRootAsync({ name: options?.name, useFactory: () => options });
  }

  /** Takes the options from other providers. */
  static override forRootAsync(options: PgQueueAsyncOptions): DynamicModule {
    const { name = DEFAULT_MODULE, ...source } = options;
    const runtime = runtimeProvider(moduleName(name, 'PgQueueModule.name'), MODULE_OPTIONS_TOKEN);
    const provided = [runtime, ...serviceProviders(name, runtime.provide)];
    const module = super.forRootAsync(source);
    return {
      ...module,
      imports: [...(module.imports ?? []), appDataSourceModule(module.imports)],
      providers: [...(module.providers ?? []), ...provided],
      exports: provided.map(({ provide }) => provide),
    };
  }
}
