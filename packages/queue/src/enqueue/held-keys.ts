import { setTimeout as sleep } from 'node:timers/promises';
import { PgQueueError } from '@pg-queue/common';
import { BATCH_WEIGHT, type SharedCall } from './shared-call.js';

const LONGEST_WAIT_MS = 30_000;
const FIRST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 200;

/**
 * Calls whose key an open transaction holds. They wait here, each key's in order, and are tried one
 * key at a time: however many there are, they use one connection and delay no other enqueue.
 */
export class HeldKeys {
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
