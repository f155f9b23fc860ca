import { Injectable } from '@nestjs/common';
import { ReplaySubject } from 'rxjs';
import { PgQueueError } from '@pg-queue/common';
import { QueueEngine } from '@pg-queue/queue';
import { ModuleNames } from '../discovery/module-option.js';
import { ClsTransactions } from '../layers/cls-transactions.js';
import { connectionHost } from '../layers/layer-host.js';
import type { TypeOrmDataSource } from '../layers/transaction-type.js';
import { typeOrmHost } from '../typeorm/typeorm-layer.js';
import type { ModuleSettings } from './module-options.js';
import type { ModuleRuntime } from './module-runtime.js';
import { untracePolls } from './untraced-polls.js';

/** The app's `PgQueueModule`s, by name. It is complete before the first lifecycle hook. */
@Injectable()
export class ModuleRegistry {
  readonly runtimes: ModuleRuntime[] = [];
  /** Each module that is no test's stand-in, as soon as it exists. */
  readonly live$ = new ReplaySubject<ModuleRuntime>();
  /** Called before any connection is opened, so that one that throws leaves nothing behind. */
  readonly bootChecks: (() => void)[] = [];
  private readonly homes: { name: string; place: unknown; schema: string }[] = [];

  constructor(
    private readonly names: ModuleNames,
    private readonly cls: ClsTransactions,
  ) {}

  async add(name: string, make: () => Promise<ModuleRuntime>): Promise<ModuleRuntime> {
    this.names.add(name);
    const runtime = await make();
    this.runtimes.push(runtime);
    return runtime;
  }

  /** An engine on the app's data layer. Its schema is ready, so even a provider's factory can enqueue. */
  async openEngine(
    name: string,
    settings: ModuleSettings,
    appDataSource?: TypeOrmDataSource,
  ): Promise<QueueEngine> {
    await untracePolls();
    const { connection, dataSource = appDataSource } = settings;
    const host = connection
      ? await connectionHost({ ...settings, connection }, this.cls)
      : dataSource && typeOrmHost(dataSource, settings, this.cls);
    if (!host) {
      throw new PgQueueError(
        'INVALID_OPTION',
        'PgQueueModule found no DataSource. Import TypeOrmModule.forRoot(), or set the option ' +
          'dataSource. Without TypeORM, set the option connection.',
      );
    }
    const engine = new QueueEngine(settings, host);
    try {
      this.reserveSchema(name, connection ?? dataSource, settings.schema);
      await engine.prepare();
      return engine;
    } catch (error) {
      await host.close?.();
      throw error;
    }
  }

  /** A named module whose `dataSource` was forgotten would put its jobs in the main database. */
  private reserveSchema(name: string, place: unknown, schema: string): void {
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
