import type { ModulesContainer } from '@nestjs/core';
import type { DataSource, EntityManager } from 'typeorm';
import { isTransactionOf } from './caller-transactions.js';
import type { TypeOrmSettings } from './typeorm-settings.js';

/** What we use of `TransactionHost` in `@nestjs-cls/transactional`, which an app may not have. */
interface TransactionHost {
  readonly tx: unknown;
}

const HOST_MEMBERS = ['tx', 'withTransaction', 'isTransactionActive'];

/** Unless `currentManager` is set, has calls follow the app's `@nestjs-cls/transactional`, if any. */
export function followingCls<Settings extends TypeOrmSettings>(
  settings: Settings,
  dataSource: DataSource,
  modules: ModulesContainer,
): Settings {
  // There is a host for each named connection, and some may belong to another database or ORM.
  const hosts = [...modules.values()]
    .flatMap((module) => [...module.providers.values()])
    .filter(({ metatype }) => HOST_MEMBERS.every((name) => name in Object(metatype?.prototype)));
  if (settings.currentManager || hosts.length === 0) return settings;

  const currentManager = (): EntityManager => {
    for (const wrapper of hosts) {
      // Until Nest has run the constructor, it holds an empty object in the instance's place.
      const host = wrapper.instance as TransactionHost | null;
      const manager = host && Object.keys(host).length > 0 ? host.tx : undefined;
      if (isTransactionOf(dataSource, manager)) return manager as EntityManager;
    }
    return dataSource.manager;
  };
  return { ...settings, currentManager };
}
