import { setTimeout as sleep } from 'node:timers/promises';
import {
  Batcher,
  boundBacklog,
  type Call,
  type Executor,
  performance,
  PgQueueError,
  rejectAll,
  Semaphore,
  SharedCalls,
} from '@pg-queue/common';
import type { ListenerConnection } from '@pg-queue/notifier';
import { type QueueDatabase, timeoutFor } from '../../store/calls/queue-database.js';
import { isLockTimeout } from '../../store/pool/database-errors.js';
import { listValueKeys, readValues, writeValues } from './calls.js';

/** The arguments of write_value. */
export interface Write {
  kind: 'set' | 'setIfAbsent' | 'take' | 'delete' | 'increment' | 'swap';
  key: string;
  stored?: string;
  number?: number;
  ttlMs?: number;
}

type WriteCall = Call<Write, string> & { heldSince?: number };
type Waits = 'briefly' | 'never';

// Weights are characters, plus roughly what a waiting call costs in memory.
const KEY_WEIGHT = 500;
const BATCH_WEIGHT = 256 * 1024;
const ASK_AGAIN = '!';
const HELD_RETRY_MS = 20;
const LONGEST_HOLD_MS = 10_000;

const weigh = ({ request }: WriteCall): number => KEY_WEIGHT + (request.stored?.length ?? 0);

/**
 * Reads and writes values as they are stored. Outside a transaction, all reads share one statement
 * at a time, and all writes another. The writes of a key are made in the order of their calls.
 */
export class ValueTable {
  private readonly reads = new SharedCalls<readonly string[], string[]>({
    send: (calls) => this.sendReads(calls),
    weigh: (keys) => KEY_WEIGHT * keys.length,
    maxWeight: BATCH_WEIGHT,
  });
  private readonly writes = new Batcher<WriteCall>({
    send: (calls) => this.sendWrites(calls),
    weigh,
    maxWeight: BATCH_WEIGHT,
  });
  /** The writes of each key whose row an open transaction holds. They wait here, with no connection. */
  private readonly held = new Map<string, WriteCall[]>();
  private heldWeight = 0;
  private readonly retries = new Semaphore(1);

  constructor(
    private readonly database: QueueDatabase,
    private readonly spare: ListenerConnection,
  ) {}

  /** A missing key gives ''. */
  read(keys: readonly string[], via?: Executor): Promise<string[]> {
    if (via) return this.readLines(keys, via);
    boundBacklog(this.reads.backlog, 'reads of shared values');
    return this.reads.call(keys);
  }

  /** Resolves to the reply of write_value. */
  write(request: Write, via?: Executor): Promise<string> {
    if (via) return this.writeLines([request], null, via).then(([line]) => line!);
    boundBacklog(this.writes.backlog + this.heldWeight, 'writes of shared values');
    return new Promise((resolve, reject) => this.writes.add({ request, resolve, reject }));
  }

  /** The replies to writes that need not be made together. */
  writeEach(writes: Write[], via?: Executor): Promise<string[]> {
    if (via) return this.writeLines(writes, null, via);
    return Promise.all(writes.map(async (write) => this.write(write)));
  }

  /** The keys with a prefix, a page at a time. Some may have expired. */
  async *keys(prefix: string, via?: Executor): AsyncGenerator<string[]> {
    for (let after = ''; ;) {
      const json = await this.database.call(
        listValueKeys,
        { prefix, after },
        { via, spare: this.spare },
      );
      const keys = JSON.parse(json) as string[];
      if (keys.length === 0) return;
      after = keys.at(-1)!;
      yield keys;
    }
  }

  idle(): Promise<void> {
    return this.writes.idle();
  }

  private async sendReads(calls: (readonly string[])[]): Promise<string[][]> {
    const keys: string[] = [];
    for (const some of calls) keys.push(...some);
    const lines = await this.readLines(keys);
    let at = 0;
    return calls.map(({ length }) => lines.slice(at, (at += length)));
  }

  private async readLines(keys: readonly string[], via?: Executor): Promise<string[]> {
    if (keys.length === 0) return [];
    const lines = (
      await this.database.call(readValues, { keys }, { via, spare: this.spare })
    ).split('\n');
    if (!lines.includes(ASK_AGAIN)) return lines;
    const large = keys.filter((_, index) => lines[index] === ASK_AGAIN);
    const first = await this.readLines(large.splice(0, large.length >> 1), via);
    const found = first.concat(await this.readLines(large, via)).reverse();
    return lines.map((line) => (line === ASK_AGAIN ? found.pop()! : line));
  }

  private async sendWrites(calls: WriteCall[]): Promise<void> {
    const isHeld = (call: WriteCall): boolean => this.held.has(call.request.key);
    const free = calls.filter((call) => !isHeld(call));
    for (const call of calls.filter(isHeld)) this.hold(call);
    for (const call of await this.settle(free, 'briefly')) this.hold(call);
  }

  /** Sends writes and answers their callers. It gives the ones that were not made. */
  private async settle(calls: WriteCall[], waits: Waits): Promise<WriteCall[]> {
    if (calls.length === 0) return calls;
    try {
      const writes = calls.map(({ request }) => request);
      const lines = await this.writeLines(writes, waits);
      calls.forEach((call, index) => lines[index] === ASK_AGAIN || call.resolve(lines[index]!));
      return calls.filter((_, index) => lines[index] === ASK_AGAIN);
    } catch (error) {
      if (waits === 'briefly' && isLockTimeout(error)) return this.settle(calls, 'never');
      rejectAll(calls, error);
      return [];
    }
  }

  private async writeLines(
    writes: Write[],
    waits: Waits | null,
    via?: Executor,
  ): Promise<string[]> {
    const stored = writes.map((write) => write.stored).join('\n');
    const args = {
      kinds: writes.map(({ kind }) => kind),
      keys: writes.map(({ key }) => key),
      stored,
      numbers: writes.map(({ number = 0 }) => number),
      ttlMs: writes.map(({ ttlMs = 0 }) => ttlMs),
      waits,
    };
    const timeoutMs = timeoutFor(stored.length);
    const options = { via, spare: this.spare, timeoutMs };
    return (await this.database.call(writeValues, args, options)).split('\n');
  }

  private hold(call: WriteCall): void {
    const { key } = call.request;
    call.heldSince = performance.now();
    this.heldWeight += weigh(call);
    if (this.held.has(key)) this.held.get(key)!.push(call);
    else void this.retry(key, [call]);
  }

  private async retry(key: string, waiting: WriteCall[]): Promise<void> {
    this.held.set(key, waiting);
    // Only the first write is tried until it is made, so that a long hold does not send large values over and over.
    for (let isFree = false; waiting.length > 0;) {
      if (!isFree) await sleep(HELD_RETRY_MS);
      let room = isFree ? BATCH_WEIGHT : 0;
      const over = waiting.findIndex((call, index) => (room -= weigh(call)) < 0 && index > 0);
      const calls = waiting.slice(0, over < 0 ? undefined : over);
      const leave = await this.retries.enter();
      const left = await this.settle(calls, 'never').finally(leave);
      isFree = left.length === 0;
      const tooOld = performance.now() - LONGEST_HOLD_MS;
      const ended = waiting.splice(0, calls.length - left.length);
      while (!isFree && waiting[0] && waiting[0].heldSince! < tooOld) {
        waiting[0].reject(heldTooLong());
        ended.push(waiting.shift()!);
      }
      for (const call of ended) this.heldWeight -= weigh(call);
    }
    this.held.delete(key);
  }
}

function heldTooLong(): PgQueueError {
  return new PgQueueError(
    'WAIT_TIMEOUT',
    `A shared value was not written, because an open transaction has held its key for ${LONGEST_HOLD_MS} ms. ` +
      'Inside that transaction, pass its { manager }.',
  );
}
