import { Injectable } from '@nestjs/common';
import { ReplaySubject } from 'rxjs';
import { DEFAULT_MODULE, PgQueueError, suggest } from '@pg-queue/common';
import type { ModuleRuntime } from './module-runtime.js';

/** The app's `PgQueueModule`s, by name. It is complete before the first lifecycle hook. */
@Injectable()
export class ModuleRegistry {
  readonly runtimes: ModuleRuntime[] = [];
  /** Each module that is no test's stand-in, as soon as it exists. */
  readonly live$ = new ReplaySubject<ModuleRuntime>();
  /** Called before any connection is opened, so that one that throws leaves nothing behind. */
  readonly bootChecks: (() => void)[] = [];
  private readonly names: string[] = [];
  private readonly homes: { name: string; dataSource: object; schema: string }[] = [];

  /** Two modules of one name would each run every handler and subscriber. */
  async add(name: string, make: () => Promise<ModuleRuntime>): Promise<ModuleRuntime> {
    if (this.names.includes(name)) {
      const which = name === DEFAULT_MODULE ? 'PgQueueModule' : `The PgQueueModule "${name}"`;
      throw new PgQueueError(
        'INVALID_OPTION',
        `${which} is imported more than once. It is global: call forRoot in the root module only, ` +
          'and give each further database its own name.',
      );
    }
    this.names.push(name);
    const runtime = await make();
    this.runtimes.push(runtime);
    return runtime;
  }

  /** A named module whose `dataSource` was forgotten would put its jobs in the main database. */
  reserveSchema(name: string, dataSource: object, schema: string): void {
    const other = this.homes.find(
      (home) => home.dataSource === dataSource && home.schema === schema,
    );
    if (other) {
      throw new PgQueueError(
        'INVALID_OPTION',
        `The PgQueueModules "${other.name}" and "${name}" have the same DataSource and schema. ` +
          'Set dataSource or schema on one of them.',
      );
    }
    this.homes.push({ name, dataSource, schema });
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
