import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import {
  type ArgumentsHost,
  type CanActivate,
  Catch,
  ConfigurableModuleBuilder,
  Controller,
  type DynamicModule,
  type ExceptionFilter,
  type ExecutionContext,
  ForbiddenException,
  Get,
  HttpCode,
  Inject,
  Logger,
  Module,
  Post,
  Res,
  type Type,
  UseFilters,
  UseGuards,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import { ApplicationConfig, ModuleRef } from '@nestjs/core';
import { isObservable, lastValueFrom } from 'rxjs';
import { DEFAULT_MODULE, getPgQueueToken, moduleName, PgQueueError } from '@pg-queue/common';
import { QueueEngine } from '@pg-queue/queue';
import { dashboardSources } from '../api/sources.js';
import {
  createDashboardHandler,
  type DashboardHandler,
  denyAccess,
} from '../http/dashboard-handler.js';
import { DENIED } from '../http/request.js';
import {
  assertClosed,
  checkAsyncOptions,
  checkOptions,
  type GuardImports,
  type PgQueueDashboardAsyncOptions,
  type PgQueueDashboardOptions,
} from './dashboard-options.js';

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

const HANDLER = Symbol('dashboard handler');
const LATE_GUARDS = Symbol('dashboard guards');

interface FastifyReply {
  raw: ServerResponse;
  request: { body?: unknown };
  hijack(): void;
  getHeaders(): OutgoingHttpHeaders;
}

/** Express hands out Node's own response; Fastify wraps it. */
type Reply = ServerResponse | FastifyReply;

/** Asks the guards that are known only once the options' factory has run. */
class LateGuards implements CanActivate {
  constructor(@Inject(LATE_GUARDS) private readonly guards: CanActivate[]) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    for (const guard of this.guards) {
      const answer = await guard.canActivate(context);
      if (!(isObservable(answer) ? await lastValueFrom(answer) : answer)) return false;
    }
    return true;
  }
}

/** A new class each time, because Nest keeps a controller's path and guards on its class. */
function createController({ path = 'queues', guards = [] }: PgQueueDashboardOptions): Type {
  @Controller({ path, version: VERSION_NEUTRAL })
  @UseGuards(...guards, LateGuards)
  @UseFilters(createRefusalFilter())
  class PgQueueDashboardController {
    constructor(@Inject(HANDLER) private readonly handler: DashboardHandler) {}

    @Get()
    read(@Res() reply: Reply): Promise<void> {
      const response = takeOver(reply);
      return this.handler(response.req, response);
    }

    @Post()
    @HttpCode(200)
    write(@Res() reply: Reply): Promise<void> {
      return this.read(reply);
    }
  }
  return PgQueueDashboardController;
}

/**
 * Gives a refused viewer words in place of Nest's JSON. A controller's filter goes before the app's own, which
 * may send a browser to its sign-in. So this one matches only in an app that has none.
 */
function createRefusalFilter(): Type<ExceptionFilter> {
  let app: ApplicationConfig;
  class UnfilteredRefusal {
    static [Symbol.hasInstance](error: unknown): boolean {
      const filters = [...app.getGlobalFilters(), ...app.getGlobalRequestFilters()];
      return error instanceof ForbiddenException && filters.length === 0;
    }
  }
  @Catch(UnfilteredRefusal)
  class RefusalFilter implements ExceptionFilter {
    constructor(@Inject(ApplicationConfig) config: ApplicationConfig) {
      app = config;
    }

    catch(_: unknown, host: ArgumentsHost): void {
      denyAccess(takeOver(host.switchToHttp().getResponse<Reply>()));
    }
  }
  return RefusalFilter;
}

/** Keeps the headers that the app's hooks and guards have set, such as a renewed session cookie. */
function takeOver(reply: Reply): ServerResponse {
  if (!('hijack' in reply)) return reply;
  reply.hijack();
  // Fastify has read the body. The handler looks for it where Express's parsers put it.
  Object.assign(reply.raw.req, { body: reply.request.body });
  for (const [name, value] of Object.entries(reply.getHeaders())) {
    if (value !== undefined) reply.raw.setHeader(name, value);
  }
  return reply.raw;
}
