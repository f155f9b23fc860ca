import { setTimeout as sleep } from 'node:timers/promises';
import { type JobOptions, PgQueueError, QueueAdmin } from 'nestjs-pg-queue';
import type { EntityManager } from 'typeorm';
import type { TestApp } from '../../support/nest-app.js';
import type { Payload, VerdictEntry } from '../ledger/entries.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Random } from '../random.js';

export interface Offer {
  queue: string;
  count?: number;
  /** The key that the workload's check groups calls by. */
  key?: string;
  options?: JobOptions;
  plan?(index: number): Partial<Payload>;
  /** Sends the payloads in some other way than `enqueue` and `enqueueMany`. */
  send?(payloads: Payload[], manager?: EntityManager): Promise<Sent[]>;
}

interface Sent {
  id: string;
  duplicate?: boolean;
}

class RolledBack extends Error {}

let calls = 0;

/** Makes one workload's calls, and writes down what it knows of each. */
export class Producer {
  readonly admin: QueueAdmin;

  constructor(
    readonly app: TestApp,
    readonly ledger: Ledger,
    readonly random: Random,
    private readonly name: string,
  ) {
    this.admin = app.app.get(QueueAdmin);
  }

  /** Text that no other call of the run gets. */
  freshName(): string {
    return `${this.name}#${++calls}`;
  }

  /** Enqueues in a transaction or in none, and may roll back. Gives the ids if it surely committed. */
  async offer(offer: Offer): Promise<string[]> {
    const { queue, count = 1, key, options, plan } = offer;
    const call = this.freshName();
    const inTransaction = this.random.oneIn(3);
    const payloads = Array.from({ length: count }, (_, index) => ({
      call,
      index,
      ...plan?.(index),
    }));
    let ids: string[] = [];
    const send = async (manager?: EntityManager): Promise<void> => {
      const sent = await (offer.send?.(payloads, manager) ??
        this.enqueue(offer, payloads, manager));
      ids = sent.map(({ id }) => id);
      const duplicates = sent.flatMap(({ duplicate }, index) => (duplicate ? index : []));
      this.ledger.write({ type: 'reply', call, ids, duplicates });
    };

    this.ledger.write({
      type: 'call',
      call,
      queue,
      count,
      inTransaction,
      key,
      group: options?.group,
    });
    const verdict = await (inTransaction ? this.transact(call, send) : send()).then(
      () => ({ outcome: 'committed' as const }),
      verdictOf,
    );
    this.ledger.write({ type: 'verdict', call, ...verdict });
    if (verdict.outcome !== 'committed') return [];
    process.send!(count);
    return ids;
  }

  private async enqueue(
    offer: Offer,
    payloads: Payload[],
    manager?: EntityManager,
  ): Promise<Sent[]> {
    const { queue, options } = offer;
    if (payloads.length === 1) {
      return [await this.app.queue.enqueue(queue, payloads[0], { ...options, manager })];
    }
    const jobs = payloads.map((payload) => ({ payload, ...options }));
    return this.app.queue.enqueueMany(queue, jobs, { manager });
  }

  /** The order row tells the ledger whether the transaction committed, whatever the producer heard. */
  private transact(call: string, send: (manager: EntityManager) => Promise<void>): Promise<void> {
    const rollsBack = this.random.oneIn(4);
    const openMs = this.random.between(0, 40);
    return this.app.dataSource.transaction(async (manager) => {
      await manager.query('insert into orders values ($1)', [call]);
      await send(manager);
      await sleep(openMs);
      if (rollsBack) throw new RolledBack();
    });
  }
}

/** Any error of the queue's but `OUTCOME_UNKNOWN` is a promise that nothing was enqueued. */
function verdictOf(error: unknown): Pick<VerdictEntry, 'outcome' | 'error'> {
  if (error instanceof RolledBack) return { outcome: 'absent' };
  const isRefusal = error instanceof PgQueueError && error.code !== 'OUTCOME_UNKNOWN';
  return { outcome: isRefusal ? 'absent' : 'unknown', error: String(error) };
}
