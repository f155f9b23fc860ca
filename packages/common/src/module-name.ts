import { invalidOption, type Rule } from './options/parse-options.js';

/** What a `PgQueueModule` without a `name` is called. */
export const DEFAULT_MODULE = 'default';

export const moduleName: Rule<string> = (value, name) => {
  if (typeof value === 'string' && /^[\w-]{1,100}$/.test(value)) return value;
  throw invalidOption(name, 'a name of letters, digits, "_" and "-"', value);
};

/** The injection token of a service of the `PgQueueModule` with this name. */
export function getPgQueueToken<Service extends abstract new (...args: never[]) => unknown>(
  service: Service,
  module: string = DEFAULT_MODULE,
): Service | string {
  if (module === DEFAULT_MODULE) return service;
  return `${service.name} of the PgQueueModule "${moduleName(module, 'The module')}"`;
}
