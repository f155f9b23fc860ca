import { setTimeout as sleep } from 'node:timers/promises';
import { Batcher, PgQueueError } from '../../../common/src/index.js';
import { isDataError, isLockTimeout } from '../database/database-errors.js';
import { type Draft, weightOf } from './job-drafter.js';
import type { Enqueued, JobSender } from './job-sender.js';

interface Call {
  draft: Draft;
  /** The unique, debounce or throttle key with its scope. */
  key: string | undefined;
  resolve(result: Enqueued): void;
  reject(error: unknown): void;
}

/** About what a waiting call costs in memory besides its payload. It makes a batch 8,000 calls at most. */
const CALL_WEIGHT = 500;
const BATCH_WEIGHT = 4_000_000;
const MOST_BACKLOG = 512 * 2 ** 20;
const KEY_WAIT_MS = 30_000;

const weigh = ({ draft }: Call): number => CALL_WEIGHT + weightOf(draft);

/**
 * Single enqueues outside a transaction share statements. No caller's job fails or stalls another's:
 * jobs with keys travel apart from plain ones, a refused batch is halved until the cause is alone,
 * and calls for a key that an open transaction holds wait aside, off the pool.
 */
export class SharedBatches {
  private readonly plain = this.createBatcher();
  private readonly keyed = this.createBatcher();
  /** By key, the calls that wait for it, in order. */
  private readonly parked = new Map<string, Call[]>();
  private backlog = 0;

  constructor(private readonly sender: JobSender) {}

  add(draft: Draft): Promise<Enqueued> {
    return new Promise((resolve, reject) => {
      const call = { draft, key: keyOf(draft), resolve, reject };
      if (this.backlog > MOST_BACKLOG) {
        throw new PgQueueError(
          'BACKLOG_FULL',
          `More than ${MOST_BACKLOG} bytes of enqueues are waiting for Postgres. Await them, or use enqueueMany.`,
        );
      }
      this.backlog += weigh(call);
      (call.key === undefined ? this.plain : this.keyed).add(call);
    });
  }

  async idle(): Promise<void> {
    await Promise.all([this.plain.idle(), this.keyed.idle()]);
  }

  private createBatcher(): Batcher<Call> {
    return new Batcher({ send: (calls) => this.send(calls), weigh, maxWeight: BATCH_WEIGHT });
  }

  private async send(batch: Call[]): Promise<void> {
    const calls = this.parked.size > 0 ? batch.filter((call) => !this.joinParked(call)) : batch;
    if (calls.length === 0) return;
    const key = calls[0]?.key;
    try {
      await this.deliver(calls);
    } catch (error) {
      if (isLockTimeout(error) && key !== undefined && calls.every((call) => call.key === key)) {
        void this.park(key, calls);
      } else if (calls.length > 1 && (isDataError(error) || (key && isLockTimeout(error)))) {
        const half = calls.length >> 1;
        await this.send(calls.slice(0, half));
        await this.send(calls.slice(half));
      } else {
        this.fail(calls, error);
      }
    }
  }

  private async deliver(calls: Call[]): Promise<void> {
    const drafts = calls.map((call) => call.draft);
    const results = await this.sender.send(drafts, { impatient: calls[0]?.key !== undefined });
    calls.forEach((call, index) => {
      this.backlog -= weigh(call);
      call.resolve(results[index] as Enqueued);
    });
  }

  private fail(calls: Call[], error: unknown): void {
    for (const call of calls) {
      this.backlog -= weigh(call);
      call.reject(error);
    }
  }

  private joinParked(call: Call): boolean {
    return call.key !== undefined && this.parked.get(call.key)?.push(call) !== undefined;
  }

  /** Tries the key's first call until it gets through, and then the rest in order. */
  private async park(key: string, waiting: Call[]): Promise<void> {
    this.parked.set(key, waiting);
    const giveUpAt = performance.now() + KEY_WAIT_MS;
    let isFree = false;
    for (let pauseMs = 10; waiting.length > 0; pauseMs = Math.min(2 * pauseMs, 500)) {
      if (!isFree) await sleep(pauseMs);
      let weight = 0;
      const overflow: number = waiting.findIndex((call) => (weight += weigh(call)) > BATCH_WEIGHT);
      const count = !isFree ? 1 : overflow < 0 ? waiting.length : Math.max(1, overflow);
      try {
        await this.deliver(waiting.slice(0, count));
        waiting.splice(0, count);
        isFree = true;
      } catch (error) {
        isFree = false;
        if (!isLockTimeout(error)) {
          // After a data error the calls go one by one, until the bad one fails alone.
          if (count === 1 || !isDataError(error)) this.fail(waiting.splice(0, count), error);
        } else if (performance.now() > giveUpAt) this.fail(waiting.splice(0), keyHeld());
      }
    }
    this.parked.delete(key);
  }
}

function keyOf({ queue, options }: Draft): string | undefined {
  const key = options?.dedupe_key ?? (options?.throttle_key && `t${options.throttle_key}`);
  return key && `${queue}\0${options?.group_key ?? ''}\0${key}`;
}

function keyHeld(): PgQueueError {
  return new PgQueueError(
    'DATABASE_ERROR',
    `An open transaction has held this job's key for ${KEY_WAIT_MS / 1000} s, so the job was not ` +
      'enqueued. If that transaction is your own, pass its { manager }.',
  );
}
