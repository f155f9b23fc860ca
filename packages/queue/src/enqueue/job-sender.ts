import type { CallerTransaction } from '@pg-queue/common';
import type { StoredOptions } from '../model/enqueue-options.js';
import { type QueueDatabase, timeoutFor } from '../store/calls/queue-database.js';
import type { WakeUps } from '../store/signals/wake-ups.js';
import {
  type EnqueueFunction,
  enqueueKeyed,
  enqueueMany,
  enqueueOne,
  type EnqueueReply,
} from './calls.js';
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

export type SenderWakeUps = Pick<
  WakeUps,
  'tryReserveNotify' | 'here' | 'everywhere' | 'handOverHere'
>;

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
    const { transaction } = how;
    const queues = new Set<string>();
    for (const { queue } of drafts) queues.add(queue);
    const sender = transaction ? null : this.wakeUps.tryReserveNotify(drafts.length);
    const reply = await this.call(drafts, queues.size > 1, sender, how);
    if (!reply) throw new KeyHeld();
    const { from, handOver } = reply;

    const wake = (): void => {
      for (const queue of queues) this.wakeUps[sender ? 'here' : 'everywhere'](queue, from);
    };
    if (transaction) transaction.afterCommit(wake);
    else if (handOver === undefined) wake();
    else if (handOver) this.wakeUps.handOverHere(handOver);
    for (const queue of queues) this.onSentTo?.(queue);
    return resultsOf(reply);
  }

  private call(
    drafts: readonly Draft[],
    hasSeveralQueues: boolean,
    sender: string | null,
    { transaction: via, keyWaitMs, through }: SendOptions,
  ): Promise<EnqueueReply | null> {
    const { database } = this;
    const queue = drafts[0]?.queue ?? null;
    if (drafts.length === 1 && !keyWaitMs && !through) {
      const { json: payload, options = null } = drafts[0] as Draft;
      const sending = { via, timeoutMs: timeoutFor(payload.length) };
      return database.call(enqueueOne, { queue, payload, options, sender }, sending).then(parsed);
    }
    const namesQueues = hasSeveralQueues || through !== undefined;
    const hasOptions = namesQueues || drafts.some((draft) => draft.options !== undefined);
    const options = hasOptions ? optionsOf(drafts, namesQueues) : null;
    const payloads = jsonArray(drafts.map((draft) => draft.json));
    const args = { queue, payloads, options, sender };
    const sending = { via, timeoutMs: timeoutFor(payloads.length, drafts.length) };
    if (through) return database.call(through, args, sending);
    return keyWaitMs
      ? database.call(enqueueKeyed, { ...args, waitMs: keyWaitMs }, sending).then(parsed)
      : database.call(enqueueMany, args, sending).then(parsed);
  }
}

const parsed = (text: string | null): EnqueueReply | null =>
  JSON.parse(text ?? 'null') as EnqueueReply | null;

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
