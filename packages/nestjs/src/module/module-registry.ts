import { Injectable } from '@nestjs/common';
import { ReplaySubject } from 'rxjs';
import { PgQueueError } from '@pg-queue/common';
import { ModuleNames } from '../discovery/module-option.js';
import type { ModuleRuntime } from './module-runtime.js';

/** The app's `PgQueueModule`s, by name. It is complete before the first lifecycle hook. */
@Injectable()
export class ModuleRegistry {
  readonly runtimes: ModuleRuntime[] = [];
  /** Each module that is no test's stand-in, as soon as it exists. */
  readonly live$ = new ReplaySubject<ModuleRuntime>();
  /** Called before any connection is opened, so that one that throws leaves nothing behind. */
  readonly bootChecks: (() => void)[] = [];
  private readonly homes: { name: string; place: unknown; schema: string }[] = [];

  constructor(private readonly names: ModuleNames) {}

  async add(name: string, make: () => Promise<ModuleRuntime>): Promise<ModuleRuntime> {
    this.names.add(name);
    const runtime = await make();
    this.runtimes.push(runtime);
    return runtime;
  }

  /** A named module whose `dataSource` was forgotten would put its jobs in the main database. */
  reserveSchema(name: string, place: unknown, schema: string): void {
    const other = this.homes.find((home) => home.place === place && home.schema === schema);
    if (other) {
      throw new PgQueueError(
        'INVALID_OPTION',
        `The PgQueueModules "${other.name}" and "${name}" have the same DataSource and schema. ` +
          'Set dataSource, connection or schema on one of them.',
      );
    }
    this.homes.push({ name, place, schema });
  }

  assertKnown(name: string, subject: string): void {
    this.names.assertKnown(name, subject);
  }
}
