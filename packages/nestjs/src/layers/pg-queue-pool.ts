import { AsyncLocalStorage } from 'node:async_hooks';
import { Client, type ClientConfig, Pool, type PoolClient, type PoolConfig } from 'pg';
import { type Send, standIn } from './tapped-transaction.js';

type Tap = (client: PoolClient) => PoolClient;

/** A client whose statements go to `tapped` while that is set. */
interface Switch {
  direct: PoolClient;
  tapped?: PoolClient;
}

const opening = new AsyncLocalStorage<{ tap?: Tap }>();
const switches = new WeakMap<object, Switch>();
const switchables = new WeakSet<typeof Client>();

/**
 * A `pg` `Pool` for Kysely or Drizzle. On it, the statements of `completeWith` and of transactional
 * steps go with the library's own, which saves two round trips.
 */
export class PgQueuePool extends Pool {
  constructor(config: PoolConfig = {}) {
    const Switchable = switchable((config.Client as typeof Client | undefined) ?? Client);
    // Another pool's `options` hide the password from spreading.
    super({ ...config, password: config.password, Client: Switchable });
    this.on('release', (_, client) => (switches.get(client)!.tapped = undefined));
  }

  /** As in `pg`. */
  override connect(): Promise<PoolClient>;
  override connect(callback: Parameters<Pool['connect']>[0]): void;
  override connect(callback?: Parameters<Pool['connect']>[0]): Promise<PoolClient> | void {
    if (callback) return super.connect(callback);
    const wanted = opening.getStore();
    const tap = wanted?.tap;
    if (!tap) return super.connect();
    wanted.tap = undefined;
    return super.connect().then((client) => {
      const its = switches.get(client)!;
      its.tapped = tap(its.direct);
      return client;
    });
  }
}

/** Taps the first client that `open` takes from a `PgQueuePool`. */
export const tapping = <T>(tap: Tap, open: () => T): T => opening.run({ tap }, open);

/** Not a stand-in for each transaction, which Kysely would take for a new connection. */
function switchable(Base: typeof Client): typeof Client {
  // It comes with the `options` of another PgQueuePool.
  if (switchables.has(Base)) return Base;
  class Switchable extends Base {
    constructor(config?: ClientConfig) {
      super(config);
      const send = super.query.bind(this) as Send;
      const direct = standIn(this as Client as PoolClient, send);
      switches.set(this, { direct });
    }

    override query(...args: unknown[]): never {
      const { direct, tapped = direct } = switches.get(this)!;
      return (tapped.query as Send)(...args) as never;
    }
  }
  switchables.add(Switchable);
  return Switchable;
}
