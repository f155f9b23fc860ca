import { Batcher } from '@pg-queue/common';
import { sqlStateOf } from '../pool/database-errors.js';

/** Weights are about bytes. This one makes a batch of small items 1,000 long. */
const PLAIN_WEIGHT = 1000;
const BATCH_WEIGHT = 1_000_000;
/** A larger item gains nothing from sharing a statement, and would keep others waiting. */
const LARGEST_SHARED_ITEM = 100_000;

interface StatementOptions<Item, Reply> {
  /** Gives a reply for each item, in order. An item that gets none is then sent alone. */
  together(items: Item[]): Promise<readonly (Reply | null)[]>;
  alone(item: Item): Promise<Reply>;
  /** Sending an item twice does no harm, so it is sent again even if its batch may have committed. */
  isRepeatable: boolean;
  /** For an item that is not repeatable, when its batch may have committed. By default it fails. */
  recover?(item: Item, error: unknown): Promise<Reply>;
  sizeOf?(item: Item): number;
}

interface Entry<Item, Reply> {
  item: Item;
  resolve(reply: Reply | Promise<Reply>): void;
  reject(error: unknown): void;
}

/**
 * Lets concurrent calls share a statement. What a batch cannot do is sent alone, so that it waits or
 * fails by itself. Each item has a caller waiting for it, which bounds the backlog.
 */
export class SharedStatement<Item, Reply> {
  private readonly batcher = new Batcher<Entry<Item, Reply>>({
    send: (batch) => this.send(batch),
    weigh: ({ item }) => PLAIN_WEIGHT + this.sizeOf(item),
    maxWeight: BATCH_WEIGHT,
  });

  constructor(private readonly options: StatementOptions<Item, Reply>) {}

  add(item: Item): Promise<Reply> {
    if (this.sizeOf(item) > LARGEST_SHARED_ITEM) return this.options.alone(item);
    return new Promise((resolve, reject) => this.batcher.add({ item, resolve, reject }));
  }

  private sizeOf(item: Item): number {
    return this.options.sizeOf?.(item) ?? 0;
  }

  private async send(batch: Entry<Item, Reply>[]): Promise<void> {
    const { options } = this;
    let replies: readonly (Reply | null)[] = [];
    try {
      replies = await options.together(batch.map(({ item }) => item));
    } catch (error) {
      if (!options.isRepeatable && !sqlStateOf(error)) {
        for (const entry of batch) {
          if (options.recover) entry.resolve(options.recover(entry.item, error));
          else entry.reject(error);
        }
        return;
      }
    }
    batch.forEach((entry, index) => entry.resolve(replies[index] ?? options.alone(entry.item)));
  }
}
