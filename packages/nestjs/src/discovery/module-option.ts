import { Injectable } from '@nestjs/common';
import { DEFAULT_MODULE, moduleName, PgQueueError, suggest } from '@pg-queue/common';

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

/** The names of the app's `PgQueueModule`s, by which decorators and options choose one. */
@Injectable()
export class ModuleNames {
  private readonly names: string[] = [];

  /** Two modules of one name would each run every handler and subscriber. */
  add(name: string): void {
    if (this.names.includes(name)) {
      const which = name === DEFAULT_MODULE ? 'PgQueueModule' : `The PgQueueModule "${name}"`;
      throw new PgQueueError(
        'INVALID_OPTION',
        `${which} is imported more than once. It is global: call forRoot in the root module only, ` +
          'and give each further database its own name.',
      );
    }
    this.names.push(name);
  }

  /** Throws unless there is a module of this name. `subject` is whatever asked for it. */
  assertKnown(name: string, subject: string): void {
    if (this.names.includes(name)) return;
    const problem =
      name === DEFAULT_MODULE
        ? 'needs a PgQueueModule without a name, or the option module.'
        : `names the module "${name}", but no PgQueueModule has that name.`;
    throw new PgQueueError('INVALID_OPTION', `${subject} ${problem}${suggest(name, this.names)}`);
  }
}
