import type { CallerTransaction } from '@pg-queue/common';
import type { StoredOptions } from '../model/enqueue-options.js';
import { type QueueDatabase, timeoutFor } from '../store/calls/queue-database.js';
import type { WakeUps } from '../store/signals/wake-ups.js';
import { type EnqueueFunction, enqueueKeyed, enqueueMany, type EnqueueReply } from './calls.js';
import type { Draft } from './job-drafter.js';

/** What an enqueue gives back. */
export interface Enqueued {
  id: string;
  /** Whether `unique`, `debounce` or `throttle` found another job, whose id this is. */
  duplicate: boolean;
}

/** The jobs that one draft became, as a published event does: one in each of several queues. */
export type FannedOut = (Enqueued & { queue: string })[];

/** Sends drafts in one statement, and gives a result for each. */
export interface DraftSender<Result> {
  send(drafts: readonly Draft[], how?: SendOptions): Promise<Result[]>;
}

export interface SendOptions {
  transaction?: CallerTransaction;
  /** Throw {@link KeyHeld} rather than wait longer than this for a key. */
  keyWaitMs?: number;
  /** A feature's function, in place of enqueue_many. */
  through?: EnqueueFunction;
}

export type SenderDatabase = Pick<QueueDatabase, 'call' | 'charset'>;

/** What a sender needs in order to wake workers. It has `handOverHere` only if each statement commits by itself. */
export type SenderWakeUps = Pick<WakeUps, 'tryReserveNotify' | 'here' | 'everywhere'> &
  Partial<Pick<WakeUps, 'handOverHere'>>;

/** Another transaction holds one of the drafts' keys, and none of them was enqueued. */
export class KeyHeld extends Error {}

/** Sends jobs in one statement, and wakes their queues once it has committed. */
export class JobSender {
  constructor(
    private readonly database: SenderDatabase,
    private readonly wakeUps: SenderWakeUps,
    /** Called once for each queue of each statement that succeeds. */
    private readonly onSentTo?: (queue: string) => void,
  ) {}

  async send(drafts: readonly Draft[], how: SendOptions = {}): Promise<Enqueued[]> {
    const { transaction, keyWaitMs, through } = how;
    const queues = new Set<string>();
    let hasOptions = false;
    const payloads = drafts.map((draft) => {
      queues.add(draft.queue);
      hasOptions ||= draft.options !== undefined;
      return draft.json;
    });
    const namesQueues = queues.size > 1 || through !== undefined;
    const options = hasOptions || namesQueues ? optionsOf(drafts, namesQueues) : null;
    const json = jsonArray(payloads);
    const sender = transaction ? null : this.wakeUps.tryReserveNotify(drafts.length);

    const args = { queue: drafts[0]?.queue ?? null, payloads: json, options, sender };
    const sending = { via: transaction, timeoutMs: timeoutFor(json.length, drafts.length) };
    const isAlone = sender !== null && drafts.length === 1;
    const mayHandOver = (isAlone && 'handOverHere' in this.wakeUps) || undefined;
    const { database } = this;
    const reply = through
      ? await database.call(through, args, sending)
      : (JSON.parse(
          (keyWaitMs
            ? await database.call(
                enqueueKeyed,
                { ...args, waitMs: keyWaitMs, mayHandOver },
                sending,
              )
            : await database.call(enqueueMany, { ...args, mayHandOver }, sending)) ?? 'null',
        ) as EnqueueReply | null);
    if (!reply) throw new KeyHeld();
    const { from, handOver } = reply;

    const wake = (): void => {
      for (const queue of queues) this.wakeUps[sender ? 'here' : 'everywhere'](queue, from);
    };
    if (transaction) transaction.afterCommit(wake);
    else if (handOver === undefined) wake();
    else if (handOver) this.wakeUps.handOverHere?.(handOver);
    for (const queue of queues) this.onSentTo?.(queue);
    return resultsOf(reply);
  }
}

export function resultsOf({ ids, duplicates = [] }: EnqueueReply): Enqueued[] {
  const results = ids.map((id) => ({ id: String(id), duplicate: false }));
  for (const position of duplicates) (results[position - 1] as Enqueued).duplicate = true;
  return results;
}

/** Brackets added after the join would make a second copy of all the text. It changes `items`. */
export function jsonArray(items: string[]): string {
  items[0] = `[${items[0] ?? ''}`;
  items[items.length - 1] += ']';
  return items.join();
}

function optionsOf(drafts: readonly Draft[], namesQueues: boolean): StoredOptions[] {
  return drafts.map(({ queue, options, featureOptions }) =>
    namesQueues ? { ...options, ...featureOptions, queue } : (options ?? {}),
  );
}
