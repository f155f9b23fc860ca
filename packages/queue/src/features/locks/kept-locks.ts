import { AsyncResource } from 'node:async_hooks';
import { type CallerTransaction, hasCode, Loop, PgQueueError } from '@pg-queue/common';
import type { Core } from '../../run/feature.js';
import { endedTransactions, lockingTransaction } from './calls.js';
import type { Request } from './term-locks.js';

/** Most data layers tell of no rollback, so Postgres is asked this often while a lock is kept. */
const POLL_MS = 50;

/** By key: resolves once the transaction's calls so far have ended, to the request that holds the lock, if any. */
export type Kept = Map<string, Promise<Request | undefined>>;

/** Keeps the locks that were taken in the app's transactions until those end. */
export class KeptLocks {
  /** By the transaction's id. */
  private readonly open = new Map<string, Kept>();
  private readonly loop: Loop;
  /** The loop serves all callers, so it must not keep the async context of one. */
  private readonly ask = AsyncResource.bind(() => this.loop.trigger());

  constructor(
    private readonly core: Core,
    private readonly free: (request: Request) => Promise<void>,
  ) {
    const { logger } = core;
    this.loop = new Loop({ name: 'Freeing locks', logger, run: () => this.freeEnded() });
    this.loop.start();
  }

  async of(transaction: CallerTransaction): Promise<Kept> {
    const id = await this.core.database.call(lockingTransaction, {}, { via: transaction });
    if (id === null) {
      const message =
        'Locks.run cannot join a transaction above READ COMMITTED, which would not see what ' +
        'the last holder wrote. Open the transaction inside the work of run.';
      throw new PgQueueError('INVALID_STATE', message);
    }
    if (!this.open.has(id)) {
      this.open.set(id, new Map());
      transaction.afterCommit(this.ask);
      if (this.open.size === 1) this.ask();
    }
    return this.open.get(id)!;
  }

  /** For a call that only tries. A transaction that has just ended must not make it fail. */
  async catchUp(key: string): Promise<void> {
    for (const kept of this.open.values()) if (kept.has(key)) return void (await this.freeEnded());
  }

  private async freeEnded(): Promise<number> {
    const { database, connection: spare } = this.core;
    const ids = [...this.open.keys()];
    if (ids.length === 0) return Infinity;
    const ended = await database.call(endedTransactions, { ids }, { spare }).catch((error) => {
      if (hasCode(error, 'CLOSED')) return ids;
      throw error;
    });
    for (const id of ended) {
      for (const last of this.open.get(id)?.values() ?? [])
        void last.then((held) => this.end(held));
      this.open.delete(id);
    }
    return POLL_MS;
  }

  private async end(request?: Request): Promise<void> {
    if (!request) return;
    await this.free(request);
    // Its `run` may have resolved before the loss, and then nobody else has heard of it.
    if (request.lostFor) this.core.logger.warn(`In a transaction: ${request.lostFor.message}`);
  }
}
