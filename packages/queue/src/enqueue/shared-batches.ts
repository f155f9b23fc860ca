import { Batcher, PgQueueError, rejectAll, sendInHalves } from '@pg-queue/common';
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
    const held: SharedCall[] = [];
    const heldKeys = new Set<string>();
    let { keyWaitMs } = how;
    const isKeyHeld = (error: unknown): boolean =>
      !!keyWaitMs && (error instanceof KeyHeld || isLockTimeout(error));
    /** Gives the calls that are left. */
    const setHeldAside = (some: SharedCall[]): SharedCall[] =>
      some.filter((call) => !heldKeys.has(call.key) || void held.push(call));
    const send = async (some: SharedCall[]): Promise<void> => {
      // No call may overtake an earlier one for its key, or a debounce would keep the wrong payload.
      const free = held.length === 0 ? some : some.filter(({ key }) => !heldKeys.has(key));
      try {
        if (free.length > 0) await this.sendTogether(free, { ...how, keyWaitMs });
      } catch (error) {
        keyWaitMs &&= LATER_KEY_WAIT_MS;
        if (!isKeyHeld(error) || free.some(({ key }) => key !== free[0]!.key)) throw error;
        heldKeys.add(free[0]!.key);
      }
      if (heldKeys.size > 0) setHeldAside(some);
    };
    const blamesAnItem = (error: unknown): boolean => isDataError(error) || isKeyHeld(error);
    await sendInHalves(calls, {
      send,
      blamesAnItem,
      fail: (some, error) => rejectAll(setHeldAside(some), error),
    });
    return held;
  }

  private async sendTogether(calls: SharedCall[], how: SendOptions): Promise<void> {
    const drafts: Draft[] = [];
    for (const call of calls) drafts.push(...call.drafts);
    const results = await this.sender.send(drafts, how);
    let first = 0;
    for (const call of calls) {
      call.resolve(results, first);
      first += call.drafts.length;
    }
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
