import {
  type CanActivate,
  ConfigurableModuleBuilder,
  Controller,
  type DynamicModule,
  Logger,
  Module,
  type Type,
  UseGuards,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { DEFAULT_MODULE, getPgQueueToken, moduleName, PgQueueError } from '@pg-queue/common';
import { QueueEngine } from '@pg-queue/queue';
import { dashboardSources } from '../api/sources.js';
import { createDashboardHandler, type DashboardHandler } from '../http/dashboard-handler.js';
import {
  assertClosed,
  checkAsyncOptions,
  checkOptions,
  type GuardImports,
  type PgQueueDashboardAsyncOptions,
  type PgQueueDashboardOptions,
} from './dashboard-options.js';
import { createController, HANDLER } from './dashboard.controller.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<PgQueueDashboardOptions>({ alwaysTransient: true })
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createDashboardOptions')
    .build();

/** Serves the dashboard from the app's own HTTP server. Import it beside `PgQueueModule`. */
@Module({})
export class PgQueueDashboardModule extends ConfigurableModuleClass {
  /** With neither `authorize` nor `guards`, the boot fails. */
  static override forRoot(options: PgQueueDashboardOptions & GuardImports = {}): DynamicModule {
    const { imports, guards, module, ...rest } = options;
    checkOptions({ guards });
    return this.forRootAsync({ imports, guards, module, useFactory: () => rest });
  }

  /** Takes the options from other providers. */
  static override forRootAsync(options: PgQueueDashboardAsyncOptions): DynamicModule {
    const { module: name = DEFAULT_MODULE } = options;
    const token = getPgQueueToken(QueueEngine, moduleName(name, 'PgQueueDashboardModule.module'));
    const early = checkAsyncOptions(options);
    const controller = createController();
    // Guard classes that Nest sees while it scans get its full injection, request scope included.
    Controller()(controller);
    UseGuards(...(early.guards ?? []))(controller);

    const useFactory = async (
      given: PgQueueDashboardOptions,
      moduleRef: ModuleRef,
      engine?: QueueEngine,
    ): Promise<DashboardHandler> => {
      const late = checkOptions(given);
      assertClosed(early.guards?.length ? early : late);
      if (!engine) {
        const message = `PgQueueDashboardModule found no PgQueueModule named "${name}". Import one, or set the option module.`;
        throw new PgQueueError('INVALID_OPTION', message);
      }
      await mount(controller, { path: early.path, ...late }, moduleRef);
      const sources = dashboardSources(engine.database, engine.settings.maxPayloadBytes);
      return createDashboardHandler(sources, {
        // The guards have decided before the controller runs.
        authorize: () => true,
        readOnly: late.readOnly,
        redact: late.redact,
        logger: new Logger('PgQueueDashboard'),
      });
    };

    const inject = [MODULE_OPTIONS_TOKEN, ModuleRef, { token, optional: true }];
    const module = super.forRootAsync(options);
    return {
      ...module,
      controllers: [controller],
      providers: [...(module.providers ?? []), { provide: HANDLER, useFactory, inject }],
    };
  }
}

/** Nest reads routes and guards only after all providers are made, so a factory can still set them. */
async function mount(
  controller: Type,
  { path = 'queues', guards = [], authorize }: PgQueueDashboardOptions,
  moduleRef: ModuleRef,
): Promise<void> {
  Controller({ path, version: VERSION_NEUTRAL })(controller);
  for (const guard of guards) {
    UseGuards(typeof guard === 'function' ? await moduleRef.create(guard) : guard)(controller);
  }
  if (!authorize) return;
  const guard: CanActivate = {
    canActivate: async (context) => (await authorize(context.switchToHttp().getRequest())) === true,
  };
  UseGuards(guard)(controller);
}
