import { Batcher, PgQueueError } from '@pg-queue/common';
import { isDataError, isLockTimeout } from '../store/pool/database-errors.js';
import { HEAP_BYTES } from './call-size.js';
import type { EnqueueFunction } from './calls.js';
import { HeldKeys } from './held-keys.js';
import type { Draft } from './job-drafter.js';
import { type DraftSender, type Enqueued, KeyHeld, type SendOptions } from './job-sender.js';
import { BATCH_WEIGHT, keyOf, type SharedCall, weightOfCall } from './shared-call.js';

const MOST_BACKLOG = Math.min(512 * 2 ** 20, Math.floor(HEAP_BYTES / 3));
/** Long enough for another process's batch with the same keys to commit. */
const FIRST_KEY_WAIT_MS = 25;
/** Once a key is known to be held, further tries only need to find out which. */
const LATER_KEY_WAIT_MS = 1;

/**
 * Outside a transaction, single enqueues and features' small calls share statements. No call fails
 * or stalls another: jobs with keys have batches of their own, a refused batch is halved until the
 * cause is alone, and calls for a key that an open transaction holds wait in `HeldKeys`.
 */
export class SharedBatches<Result = Enqueued> {
  private readonly plain = createBatcher((calls) => this.deliver(calls));
  private readonly ofFeatures = new Map<EnqueueFunction, Batcher<SharedCall>>();
  private readonly keyed = createBatcher((calls) => this.deliverKeyed(calls));
  private readonly held = new HeldKeys((calls) =>
    this.deliver(calls, { keyWaitMs: LATER_KEY_WAIT_MS }),
  );
  private backlog = 0;

  constructor(private readonly sender: DraftSender<Result>) {}

  add(draft: Draft): Promise<Result> {
    const key = keyOf(draft);
    return this.join(key ? this.keyed : this.plain, [draft], key, ownResult);
  }

  addTogether(drafts: readonly Draft[], through: EnqueueFunction): Promise<Result[]> {
    const batcher =
      this.ofFeatures.get(through) ?? createBatcher((calls) => this.deliver(calls, { through }));
    this.ofFeatures.set(through, batcher);
    return this.join(batcher, drafts, '', (results, first) =>
      results.slice(first, first + drafts.length),
    );
  }

  async idle(): Promise<void> {
    const batchers = [this.plain, this.keyed, ...this.ofFeatures.values()];
    await Promise.all(batchers.map((batcher) => batcher.idle()));
    await this.held.retrying;
  }

  private join<Picked>(
    batcher: Batcher<SharedCall>,
    drafts: readonly Draft[],
    key: string,
    pick: (results: Result[], first: number) => Picked,
  ): Promise<Picked> {
    return new Promise((resolve, reject) => {
      if (this.backlog > MOST_BACKLOG) {
        throw new PgQueueError(
          'BACKLOG_FULL',
          `More than ${MOST_BACKLOG} bytes of enqueues are waiting for Postgres. Await them, or use enqueueMany.`,
        );
      }
      const weight = weightOfCall(drafts);
      this.backlog += weight;
      batcher.add({
        drafts,
        key,
        weight,
        resolve: (results: Result[], first) => {
          this.backlog -= weight;
          resolve(pick(results, first));
        },
        reject: (error: Error) => {
          this.backlog -= weight;
          reject(error);
        },
      });
    });
  }

  private async deliverKeyed(calls: SharedCall[]): Promise<void> {
    const free: SharedCall[] = [];
    for (const call of calls) {
      if (this.held.has(call.key)) this.held.add(call);
      else free.push(call);
    }
    for (const call of await this.deliver(free, { keyWaitMs: FIRST_KEY_WAIT_MS }))
      this.held.add(call);
  }

  /** Settles each call, except those that it returns because their key is held. */
  private async deliver(calls: SharedCall[], how: SendOptions = {}): Promise<SharedCall[]> {
    if (calls.length === 0) return [];
    try {
      const drafts: Draft[] = [];
      for (const call of calls) drafts.push(...call.drafts);
      const results = await this.sender.send(drafts, how);
      let first = 0;
      for (const call of calls) {
        call.resolve(results, first);
        first += call.drafts.length;
      }
      return [];
    } catch (error) {
      if (how.keyWaitMs && (error instanceof KeyHeld || isLockTimeout(error))) {
        if (calls.every((call) => call.key === calls[0]?.key)) return calls;
      } else if (calls.length === 1 || !isDataError(error)) {
        for (const call of calls) call.reject(error);
        return [];
      }
      return this.deliverHalves(calls, { ...how, keyWaitMs: how.keyWaitMs && LATER_KEY_WAIT_MS });
    }
  }

  private async deliverHalves(calls: SharedCall[], how: SendOptions): Promise<SharedCall[]> {
    const half = calls.length >> 1;
    const held = await this.deliver(calls.slice(0, half), how);
    // No call may overtake an earlier one for its key, or a debounce would keep the wrong payload.
    const heldKeys = new Set(held.map((call) => call.key));
    const free: SharedCall[] = [];
    for (const call of calls.slice(half)) (heldKeys.has(call.key) ? held : free).push(call);
    return held.concat(await this.deliver(free, how));
  }
}

function ownResult<Result>(results: Result[], first: number): Result {
  return results[first] as Result;
}

function createBatcher(deliver: (calls: SharedCall[]) => Promise<unknown>): Batcher<SharedCall> {
  return new Batcher({
    send: async (calls) => void (await deliver(calls)),
    weigh: (call) => call.weight,
    maxWeight: BATCH_WEIGHT,
  });
}
