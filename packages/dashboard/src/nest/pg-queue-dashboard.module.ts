import {
  type CanActivate,
  ConfigurableModuleBuilder,
  type DynamicModule,
  ForbiddenException,
  Logger,
  Module,
} from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { DEFAULT_MODULE, getPgQueueToken, moduleName, PgQueueError } from '@pg-queue/common';
import { QueueEngine } from '@pg-queue/queue';
import { dashboardSources } from '../api/sources.js';
import { createDashboardHandler, type DashboardHandler } from '../http/dashboard-handler.js';
import { DENIED } from '../http/request.js';
import {
  assertClosed,
  checkAsyncOptions,
  checkOptions,
  type GuardImports,
  type PgQueueDashboardAsyncOptions,
  type PgQueueDashboardOptions,
} from './dashboard-options.js';
import { createController, HANDLER, LATE_GUARDS } from './dashboard.controller.js';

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
    const { imports, path, guards, module, ...rest } = options;
    checkOptions({ path, guards });
    return this.forRootAsync({ imports, path, guards, module, useFactory: () => rest });
  }

  /** Takes the options from other providers. */
  static override forRootAsync(options: PgQueueDashboardAsyncOptions): DynamicModule {
    const { module: name = DEFAULT_MODULE } = options;
    const token = getPgQueueToken(QueueEngine, moduleName(name, 'PgQueueDashboardModule.module'));
    const early = checkAsyncOptions(options);

    const guardsOf = (given: PgQueueDashboardOptions, moduleRef: ModuleRef): Promise<unknown> => {
      const late = checkOptions(given);
      assertClosed(early.guards?.length ? early : late);
      return lateGuards(late, moduleRef);
    };
    const handlerOf = (given: PgQueueDashboardOptions, engine?: QueueEngine): DashboardHandler => {
      const { path, readOnly, redact } = checkOptions(given);
      if (path !== undefined) {
        const message =
          'PgQueueDashboardModule.forRootAsync takes path beside useFactory, not from the factory.';
        throw new PgQueueError('INVALID_OPTION', message);
      }
      if (!engine) {
        const message = `PgQueueDashboardModule found no PgQueueModule named "${name}". Import one, or set the option module.`;
        throw new PgQueueError('INVALID_OPTION', message);
      }
      const sources = dashboardSources(engine.database, engine.settings.maxPayloadBytes);
      return createDashboardHandler(sources, {
        // The guards have decided before the controller runs.
        authorize: () => true,
        readOnly,
        redact,
        logger: new Logger('PgQueueDashboard'),
      });
    };

    const module = super.forRootAsync(options);
    return {
      ...module,
      controllers: [createController(early)],
      providers: [
        ...(module.providers ?? []),
        { provide: LATE_GUARDS, useFactory: guardsOf, inject: [MODULE_OPTIONS_TOKEN, ModuleRef] },
        {
          provide: HANDLER,
          useFactory: handlerOf,
          inject: [MODULE_OPTIONS_TOKEN, { token, optional: true }],
        },
      ],
    };
  }
}

/** The guards that a factory gave, and then `authorize`. */
async function lateGuards(
  { guards = [], authorize }: PgQueueDashboardOptions,
  moduleRef: ModuleRef,
): Promise<CanActivate[]> {
  const made = await Promise.all(
    guards.map(async (guard) => (typeof guard === 'function' ? moduleRef.create(guard) : guard)),
  );
  if (!authorize) return made;
  const canActivate: CanActivate['canActivate'] = async (context) => {
    if ((await authorize(context.switchToHttp().getRequest())) === true) return true;
    // Thrown as Nest's own refusal is, so that the app's filters can send a browser to its sign-in.
    throw new ForbiddenException(DENIED);
  };
  return [...made, { canActivate }];
}
