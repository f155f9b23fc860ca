import { AsyncResource } from 'node:async_hooks';
import { PgQueueError } from './error.js';
import { nextTick } from './timers.js';

interface BatcherOptions<Item> {
  /** Sends one batch and settles its items. It must not reject. */
  send(items: Item[]): Promise<void>;
  /** How much of `maxWeight` an item takes. */
  weigh: (item: Item) => number;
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

interface SharedCallsOptions<Request, Reply> extends Omit<BatcherOptions<Request>, 'send'> {
  /** Gives the reply to each request, in order. */
  send: (requests: Request[]) => Promise<Reply[]>;
  /** By default an error fails its whole batch. */
  blamesAnItem?: Halving<Request>['blamesAnItem'];
}

/** The most that may wait in one batcher, where weights are characters. */
const MAX_BACKLOG_WEIGHT = 64 * 1024 * 1024;

/** Refuses a call that would make a backlog this heavy. `what` names the calls in the error. */
export function boundBacklog(weight: number, what: string): void {
  if (weight <= MAX_BACKLOG_WEIGHT) return;
  const message = `Too many ${what} are waiting for the database. Await some before making more.`;
  throw new PgQueueError('BACKLOG_FULL', message);
}

/** A request whose caller waits for the reply. */
export interface Call<Request, Reply> {
  request: Request;
  resolve(reply: Reply): void;
  reject(error: unknown): void;
}

/** A batcher of calls that each get a reply or an error. */
export class SharedCalls<Request, Reply> extends Batcher<Call<Request, Reply>> {
  constructor({
    send,
    weigh,
    maxWeight,
    blamesAnItem = () => false,
  }: SharedCallsOptions<Request, Reply>) {
    const answer = async (calls: Call<Request, Reply>[]): Promise<void> => {
      const replies = await send(calls.map(({ request }) => request));
      calls.forEach((call, index) => call.resolve(replies[index]!));
    };
    super({
      send: (calls) => sendInHalves(calls, { send: answer, blamesAnItem, fail: rejectAll }),
      weigh: ({ request }) => weigh(request),
      maxWeight,
    });
  }

  call(request: Request): Promise<Reply> {
    return new Promise((resolve, reject) => this.add({ request, resolve, reject }));
  }
}
