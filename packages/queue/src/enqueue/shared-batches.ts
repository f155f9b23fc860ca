import { setTimeout as sleep } from 'node:timers/promises';
import { Batcher, PgQueueError, rejectAll, sendInHalves } from '@pg-queue/common';
import { isDataError, isLockTimeout } from '../store/pool/database-errors.js';
import { HEAP_BYTES, weightOf } from './call-size.js';
import type { EnqueueFunction } from './calls.js';
import type { Draft } from './job-drafter.js';
import { type DraftSender, type Enqueued, KeyHeld, type SendOptions } from './job-sender.js';

/** One caller's job or flow, on its way in a statement that it shares with others. */
interface SharedCall {
  drafts: readonly Draft[];
  /** The unique, debounce or throttle key with its scope. Empty for a job with none. */
  key: string;
  weight: number;
  /** Gets the whole statement's results, and where its own begin. */
  resolve(results: unknown[], first: number): void;
  reject(error: unknown): void;
}

/** The most that the calls of one statement weigh. */
const BATCH_WEIGHT = 4_000_000;
/** About what a waiting job costs in memory besides its payload. It makes a batch 8,000 jobs at most. */
const JOB_WEIGHT = 500;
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

function weightOfCall(drafts: readonly Draft[]): number {
  let weight = 0;
  for (const draft of drafts) weight += JOB_WEIGHT + weightOf(draft);
  return weight;
}

function keyOf({ queue, options }: Draft): string {
  const key = options?.dedupe_key ?? (options?.throttle_key && `t${options.throttle_key}`);
  return key ? `${queue}\0${options?.group_key ?? ''}\0${key}` : '';
}

const LONGEST_WAIT_MS = 30_000;
const FIRST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 200;

/**
 * Calls whose key an open transaction holds. They wait here, each key's in order, and are tried one
 * key at a time: however many there are, they use one connection and delay no other enqueue.
 */
class HeldKeys {
  /** Set while any call waits. It never rejects. */
  retrying?: Promise<void>;
  private readonly byKey = new Map<string, SharedCall[]>();
  private readonly giveUpAt = new WeakMap<SharedCall, number>();

  /** `deliver` settles the calls that it can, and returns the rest. */
  constructor(private readonly deliver: (calls: SharedCall[]) => Promise<SharedCall[]>) {}

  has(key: string): boolean {
    return this.byKey.has(key);
  }

  add(call: SharedCall): void {
    this.giveUpAt.set(call, performance.now() + LONGEST_WAIT_MS);
    const calls = this.byKey.get(call.key);
    if (calls) calls.push(call);
    else this.byKey.set(call.key, [call]);
    this.retrying ??= this.retryAll();
  }

  private async retryAll(): Promise<void> {
    let pauseMs = FIRST_PAUSE_MS;
    while (this.byKey.size > 0) {
      await sleep(pauseMs);
      pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
      for (const [key, calls] of this.byKey) {
        if (await this.retry(calls)) pauseMs = FIRST_PAUSE_MS;
        if (calls.length === 0) this.byKey.delete(key);
      }
    }
    this.retrying = undefined;
  }

  /** Sends the oldest calls for one key again, and says whether any got through. */
  private async retry(calls: SharedCall[]): Promise<boolean> {
    const now = performance.now();
    const overdue = takeWhile(calls, (call) => now > (this.giveUpAt.get(call) ?? 0));
    for (const call of overdue) call.reject(heldTooLong());

    let weight = 0;
    const oldest = takeWhile(
      calls,
      (call, i) => (weight += call.weight) <= BATCH_WEIGHT || i === 0,
    );
    const stillHeld = await this.deliver(oldest);
    calls.unshift(...stillHeld);
    return stillHeld.length < oldest.length;
  }
}

function takeWhile<T>(items: T[], accepts: (item: T, index: number) => boolean): T[] {
  const end = items.findIndex((item, index) => !accepts(item, index));
  return items.splice(0, end < 0 ? items.length : end);
}

function heldTooLong(): PgQueueError {
  return new PgQueueError(
    'DATABASE_ERROR',
    `An open transaction has held this job's key for ${LONGEST_WAIT_MS / 1000} s, so the job was ` +
      'not enqueued. If that transaction is your own, pass its { manager }.',
  );
}
