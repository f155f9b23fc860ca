import { DEFAULT_MODULE, moduleName } from '@pg-queue/common';

/** Says which `PgQueueModule` something belongs to, in an app with several. */
export interface ModuleOption {
  /** The `name` of a `PgQueueModule`. Default: the one without a name. */
  module?: string;
}

/** Splits a decorator's options into its module and the rest, which the caller checks. */
export function takeModule(
  options: ModuleOption | undefined,
  subject: string,
): [module: string, rest: unknown] {
  if (typeof options !== 'object' || !options || !('module' in options)) {
    return [DEFAULT_MODULE, options];
  }
  const { module = DEFAULT_MODULE, ...rest } = options;
  return [moduleName(module, `${subject}.module`), rest];
}
