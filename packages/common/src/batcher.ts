import { AsyncResource } from 'node:async_hooks';
import { nextTick } from './timers.js';

interface BatcherOptions<Item> {
  /** Sends one batch and settles its items. It must not reject. */
  send(items: Item[]): Promise<void>;
  /** How much of `maxWeight` an item takes. */
  weigh(item: Item): number;
  /** A batch ends at this weight. A heavier item goes alone. */
  maxWeight: number;
}

/** Batches without waiting: items go out at once when nothing is in flight, and collect in order otherwise. */
export class Batcher<Item> {
  // A batch serves many callers, so it must not run in the async context (and with it the ambient
  // transaction) of the one that came first.
  private readonly context = new AsyncResource('PgQueueBatch');
  private waiting: Item[] = [];
  /** A batch is in flight, or about to leave. */
  private isBusy = false;
  private onIdle: (() => void)[] = [];
  /** The weight of what waits or is in flight. Owners bound it. */
  backlog = 0;

  constructor(private readonly options: BatcherOptions<Item>) {}

  add(item: Item): void {
    this.waiting.push(item);
    this.backlog += this.options.weigh(item);
    if (!this.isBusy) this.schedule();
  }

  /** Resolves when nothing waits and nothing is in flight. */
  idle(): Promise<void> {
    if (!this.isBusy) return Promise.resolve();
    return new Promise((resolve) => this.onIdle.push(resolve));
  }

  private schedule(): void {
    this.isBusy = true;
    // The callers that the last batch released get to add their next items first.
    this.context.runInAsyncScope(() => nextTick(() => void this.sendNext()));
  }

  private async sendNext(): Promise<void> {
    let count = 0;
    let weight = 0;
    for (const item of this.waiting) {
      const next = weight + this.options.weigh(item);
      if (count > 0 && next > this.options.maxWeight) break;
      weight = next;
      count++;
    }
    await this.options.send(this.waiting.splice(0, count));
    this.backlog -= weight;
    if (this.waiting.length > 0) return this.schedule();
    this.isBusy = false;
    for (const resolve of this.onIdle.splice(0)) resolve();
  }
}

interface Halving<Item> {
  send(items: Item[]): Promise<unknown>;
  /** Whether one item may have caused this error, with nothing of the batch stored. */
  blamesAnItem(error: unknown): boolean;
  /** Gets an item that was blamed alone, or else the whole batch that failed. */
  fail(items: Item[], error: unknown): unknown;
}

/** Sends a batch, and halves a refused one, in order, until the cause is alone. So no item fails another. */
export async function sendInHalves<Item>(
  items: Item[],
  how: Halving<NoInfer<Item>>,
): Promise<void> {
  try {
    await how.send(items);
  } catch (error) {
    if (items.length === 1 || !how.blamesAnItem(error)) return void (await how.fail(items, error));
    const half = items.length >> 1;
    await sendInHalves(items.slice(0, half), how);
    await sendInHalves(items.slice(half), how);
  }
}

/** The `fail` for items that each have a caller waiting. */
export function rejectAll(calls: { reject(error: unknown): void }[], error: unknown): void {
  for (const call of calls) call.reject(error);
}
