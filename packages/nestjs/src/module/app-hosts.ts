import { Injectable } from '@nestjs/common';
import { PgQueueError } from '@pg-queue/common';
import { ClsTransactions } from '../layers/cls-transactions.js';
import { type AppHost, connectionHost } from '../layers/layer-host.js';
import type { TypeOrmDataSource } from '../layers/transaction-type.js';
import { typeOrmHost } from '../typeorm/typeorm-layer.js';
import type { ModuleSettings } from './module-options.js';

/** Puts each module's engine on the app's data layer, and closes what that has opened. */
@Injectable()
export class AppHosts {
  private readonly hosts: AppHost[] = [];

  constructor(readonly cls: ClsTransactions) {}

  async open(settings: ModuleSettings, appDataSource?: TypeOrmDataSource): Promise<AppHost> {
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
    this.hosts.push(host);
    return host;
  }

  async settle(): Promise<void> {
    await Promise.all(this.hosts.map(async (host) => host.settle?.()));
  }

  async close(): Promise<void> {
    await Promise.all(this.hosts.map(async (host) => host.close?.()));
  }
}
