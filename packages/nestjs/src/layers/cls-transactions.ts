import { Injectable } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { PgQueueError } from '@pg-queue/common';

/** What we use of `TransactionHost` in `@nestjs-cls/transactional`, which an app may not have. */
interface TransactionHost {
  /** Outside a transaction, it is the root client. */
  readonly tx: object;
  isTransactionActive(): boolean;
}

/** Tells a module's own clients from others. */
interface Follower {
  isRoot(client: object): boolean;
  isTransaction(tx: object): boolean;
  /** The ambient manager when no host has one. */
  otherwise?(): unknown;
}

const HOST_MEMBERS = ['tx', 'withTransaction', 'isTransactionActive'];

/** Has calls follow the app's `@nestjs-cls/transactional`, if it has that. */
@Injectable()
export class ClsTransactions {
  private readonly followers: Follower[] = [];
  /** Each host's root client. It is known from the boot on. */
  private readonly roots = new Map<TransactionHost, object>();
  private isOverridden = false;

  constructor(private readonly discovery: DiscoveryService) {}

  /** A module's `currentManager`: the option if it is set, or else one that asks the hosts, if any. */
  follow(option: (() => unknown) | undefined, follower: Follower): (() => unknown) | undefined {
    this.isOverridden ||= option !== undefined;
    this.followers.push(follower);
    const hosts = this.hosts();
    if (option || hosts.length === 0) return option;
    return () => {
      // There is a host for each named connection, and some may belong to another database or ORM.
      for (const { instance } of hosts) {
        const root = this.roots.get(instance);
        if (root && !follower.isRoot(root)) continue;
        if (isActive(instance) && follower.isTransaction(instance.tx)) return instance.tx;
      }
      return follower.otherwise?.();
    };
  }

  /** If no module could join any host's transactions, a job would outlive their rollback in silence. */
  assertJoinable(): void {
    if (this.followers.length === 0) return;
    for (const { instance } of this.hosts()) {
      if (!isActive(instance)) this.roots.set(instance, instance.tx);
    }
    const roots = [...this.roots.values()];
    const isJoined = (root: object): boolean => this.followers.some((one) => one.isRoot(root));
    if (this.isOverridden || roots.length === 0 || roots.some(isJoined)) return;
    throw new PgQueueError(
      'INVALID_OPTION',
      "The app's @nestjs-cls/transactional runs on a client that no PgQueueModule has, so jobs would " +
        'not roll back with @Transactional(). Make the dataLayer from that same client, or for plain pg ' +
        'pass its Pool as connection. If it is on another database, set currentManager: () => undefined.',
    );
  }

  private hosts(): { instance: TransactionHost }[] {
    return this.discovery
      .getProviders()
      .filter(({ metatype }) => HOST_MEMBERS.every((name) => name in Object(metatype?.prototype)));
  }
}

function isActive(host: TransactionHost): boolean {
  try {
    return host.isTransactionActive();
  } catch {
    // A provider's factory can enqueue before Nest has constructed the host, which then has none.
    return false;
  }
}
