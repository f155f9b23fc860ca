import { DiscoveryService, type ModulesContainer } from '@nestjs/core';
import type { DataSource, EntityManager } from 'typeorm';
import { isTransactionOf } from './caller-transactions.js';
import type { TypeOrmSettings } from './typeorm-settings.js';

/** What we use of `TransactionHost` in `@nestjs-cls/transactional`, which an app may not have. */
interface TransactionHost {
  readonly tx: unknown;
  isTransactionActive(): boolean;
}

const HOST_MEMBERS = ['tx', 'withTransaction', 'isTransactionActive'];

/** Unless `currentManager` is set, has calls follow the app's `@nestjs-cls/transactional`, if any. */
export function followingCls<Settings extends TypeOrmSettings>(
  settings: Settings,
  dataSource: DataSource,
  modules: ModulesContainer,
): Settings {
  // There is a host for each named connection, and some may belong to another database or ORM.
  const hosts = new DiscoveryService(modules)
    .getProviders()
    .filter(({ metatype }) => HOST_MEMBERS.every((name) => name in Object(metatype?.prototype)));
  if (settings.currentManager || hosts.length === 0) return settings;

  const currentManager = (): EntityManager => {
    for (const wrapper of hosts) {
      const manager = transactionOf(wrapper.instance as TransactionHost);
      if (isTransactionOf(dataSource, manager)) return manager as EntityManager;
    }
    return dataSource.manager;
  };
  return { ...settings, currentManager };
}

function transactionOf(host: TransactionHost): unknown {
  try {
    if (!host.isTransactionActive()) return undefined;
  } catch {
    // A provider's factory can enqueue before Nest has constructed the host, which then has none.
    return undefined;
  }
  return host.tx;
}
