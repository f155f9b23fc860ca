import type {
  CanActivate,
  ConfigurableModuleAsyncOptions,
  ModuleMetadata,
  Type,
} from '@nestjs/common';
import { invalidOption, parseOptions, PgQueueError, type Rule, unchecked } from '@pg-queue/common';
import { HANDLER_RULES } from '../http/dashboard-handler.js';
import type { Redact } from '../redaction/redactor.js';

export type Guard = Type<CanActivate> | CanActivate;

/** Options of `PgQueueDashboardModule`. It needs `authorize` or `guards`; with both, both must agree. */
export interface PgQueueDashboardOptions {
  /** Where it is served, below any global prefix. Default `'queues'`. */
  path?: string;
  /** Gets the Express or Fastify request, on every request. Only `true` lets it in. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- the app knows its own request type
  authorize?: (request: any) => boolean | Promise<boolean>;
  /** Nest guards, as `@UseGuards` takes them. */
  guards?: Guard[];
  /** The name of the `PgQueueModule` to show, in an app that has several. */
  module?: string;
  /** Refuses every change. Default false. */
  readOnly?: boolean;
  /** What to hide of jobs' data. Default nothing. */
  redact?: Redact;
}

/** A class for `useClass` or `useExisting` in `forRootAsync`. */
export interface PgQueueDashboardOptionsFactory {
  createDashboardOptions(): PgQueueDashboardOptions | Promise<PgQueueDashboardOptions>;
}

/** The modules whose providers the guards inject. */
export type GuardImports = Pick<ModuleMetadata, 'imports'>;

/** The argument of `forRootAsync`. `path` and `module` go here, and `guards` here or in the factory. */
export type PgQueueDashboardAsyncOptions = Pick<
  PgQueueDashboardOptions,
  'path' | 'guards' | 'module'
> &
  ConfigurableModuleAsyncOptions<
    Omit<PgQueueDashboardOptions, 'path' | 'module'>,
    'createDashboardOptions'
  >;

const NAME = 'PgQueueDashboardModule';

const path: Rule<string> = (value, name) => {
  if (typeof value === 'string' && /^[\w./~@-]*$/.test(value)) return value;
  throw invalidOption(name, "a plain path such as 'admin/queues'", value);
};

/** Nest passes over a guard that it cannot use, which would leave the dashboard open. */
const guards: Rule<Guard[]> = (value, name) => {
  const canActivate = (guard: unknown): boolean =>
    typeof (guard as Partial<CanActivate> | undefined)?.canActivate === 'function';
  const isGuard = (guard: unknown): boolean =>
    typeof guard === 'function'
      ? guard.name !== '' && canActivate(guard.prototype)
      : canActivate(guard);
  if (Array.isArray(value) && value.every(isGuard)) return value as Guard[];
  throw invalidOption(name, 'a list of objects or named classes with a canActivate method', value);
};

export function checkOptions(options: unknown): PgQueueDashboardOptions {
  return parseOptions(options, { ...HANDLER_RULES, path, guards }, NAME);
}

const ASYNC_RULES = {
  path,
  guards,
  module: unchecked,
  imports: unchecked,
  inject: unchecked,
  provideInjectionTokensFrom: unchecked,
  useFactory: unchecked,
  useClass: unchecked,
  useExisting: unchecked,
};

/** Nest ignores other keys, so `readOnly`, `redact` or `authorize` there would protect nothing. */
export function checkAsyncOptions(
  options: unknown,
): Pick<PgQueueDashboardOptions, 'path' | 'guards'> {
  return parseOptions(options, ASYNC_RULES, `${NAME}.forRootAsync`);
}

export function assertClosed({ authorize, guards = [] }: PgQueueDashboardOptions): void {
  if (authorize || guards.length > 0) return;
  throw new PgQueueError(
    'INVALID_OPTION',
    `${NAME} shows and changes jobs, so it needs the option authorize or guards to say who may use it.`,
  );
}
