import { Injectable } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { PgQueueError } from '@pg-queue/common';
import type { AsAmbient } from '@pg-queue/queue';
import type { DataLayer } from './data-layer.js';

/** What we use of `TransactionHost` in `@nestjs-cls/transactional`, which an app may not have. */
interface TransactionHost {
  /** Outside a transaction, it is the root client. */
  readonly tx: object;
  isTransactionActive(): boolean;
  withoutTransaction(work: () => Promise<unknown>): Promise<unknown>;
  /** It is private, but nothing public takes a transaction that is already open. */
  setTxInstance(tx: unknown): void;
}

const HOST_MEMBERS = ['tx', 'isTransactionActive', 'withoutTransaction', 'setTxInstance'];

/** Has calls follow the app's `@nestjs-cls/transactional`, if it has that. */
@Injectable()
export class ClsTransactions {
  /** For each module, whether a root client is its own. */
  private readonly owners: ((client: object) => boolean)[] = [];
  /** Each host's root client. It is known from the boot on. */
  private readonly roots = new Map<TransactionHost, object>();
  private isOverridden = false;

  constructor(private readonly discovery: DiscoveryService) {}

  /** A module's `currentManager`: the option if it is set, or else one that asks the hosts, if any. */
  follow(
    option: (() => unknown) | undefined,
    layer: DataLayer,
    isRoot = (client: object): boolean => client === layer.client,
  ): (() => unknown) | undefined {
    this.isOverridden ||= option !== undefined;
    this.owners.push(isRoot);
    const hosts = this.hosts();
    if (option || hosts.length === 0) return option;
    return () => {
      // There is a host for each named connection, and some may belong to another database or ORM.
      for (const { instance } of hosts) {
        const root = this.roots.get(instance);
        if ((root && !isRoot(root)) || !this.isActive(instance)) continue;
        // One on the layer's own client is never passed over: if it does not fit, the call fails.
        if (root === layer.client || layer.accepts(instance.tx)) return instance.tx;
      }
      return undefined;
    };
  }

  /** Has `@Transactional()` and `txHost.tx` join the transactions that a module opens on its layer. */
  lendTo({ client }: DataLayer): AsAmbient | undefined {
    if (this.hosts().length === 0) return undefined;
    return (manager, work, until = Promise.resolve()) =>
      new Promise((resolve, reject) => {
        const enter = ([host, ...others]: TransactionHost[]): void => {
          if (!host) return resolve(work());
          const inside = (): Promise<void> => {
            host.setTxInstance(manager);
            enter(others);
            return until;
          };
          host.withoutTransaction(inside).catch(reject);
        };
        enter([...this.roots.keys()].filter((host) => this.roots.get(host) === client));
      });
  }

  /** If no module could join any host's transactions, a job would outlive their rollback in silence. */
  assertJoinable(): void {
    if (this.owners.length === 0) return;
    for (const { instance } of this.hosts()) {
      if (!instance.isTransactionActive()) this.roots.set(instance, instance.tx);
    }
    if (this.isOverridden) return;
    const types = this.discovery.getProviders().map(({ metatype }) => metatype);
    if (types.some((type) => type?.name === 'TransactionHost' && !isHost(type))) {
      throw unjoinable(
        `has a TransactionHost that lacks one of ${HOST_MEMBERS.join(', ')}`,
        'Set currentManager to a function that gives its open transaction',
      );
    }
    const roots = [...this.roots.values()];
    if (roots.length === 0 || this.owners.some((isRoot) => roots.some(isRoot))) return;
    throw unjoinable(
      'runs on a client that no PgQueueModule has',
      'Make the dataLayer from that same client, or for plain pg pass its Pool as connection',
    );
  }

  private hosts(): { instance: TransactionHost }[] {
    return this.discovery.getProviders().filter(({ metatype }) => isHost(metatype));
  }

  private isActive(host: TransactionHost): boolean {
    try {
      return host.isTransactionActive();
    } catch (error) {
      if (this.roots.has(host)) throw error;
      // A provider's factory can enqueue before Nest has constructed the host, which then has none.
      return false;
    }
  }
}

const isHost = (type: { prototype?: unknown } | null): boolean =>
  HOST_MEMBERS.every((name) => name in Object(type?.prototype));

function unjoinable(problem: string, advice: string): PgQueueError {
  return new PgQueueError(
    'INVALID_OPTION',
    `The app's @nestjs-cls/transactional ${problem}, so jobs would not roll back with @Transactional(). ` +
      `${advice}. If it is on another database, set currentManager: () => undefined.`,
  );
}
