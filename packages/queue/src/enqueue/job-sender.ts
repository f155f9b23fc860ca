import type { CallerTransaction, SqlValue } from '../../../common/src/index.js';
import { type QueueDatabase, timeoutFor } from '../database/queue-database.js';
import type { WakeUps } from '../wake/wake-ups.js';
import type { Draft } from './job-drafter.js';

/** What an enqueue gives back. */
export interface Enqueued {
  id: string;
  /** Whether `unique`, `debounce` or `throttle` found another job, whose id this is. */
  duplicate: boolean;
}

interface EnqueueReply {
  ids: string[];
  duplicates?: number[];
  from: number;
}

export interface SendOptions {
  transaction?: CallerTransaction;
  /** Throw {@link KeyHeld} rather than wait longer than this for a key. */
  keyWaitMs?: number;
}

export type SenderDatabase = Pick<QueueDatabase, 'call' | 'charset'>;

/** What a sender needs in order to wake workers. */
export type SenderWakeUps = Pick<WakeUps, 'takeLeadingEdge' | 'here' | 'everywhere'>;

/** Another transaction holds one of the drafts' keys, and none of them was enqueued. */
export class KeyHeld extends Error {}

/** Sends jobs, or else whole flows, in one statement, and wakes their queues once it has committed. */
export class JobSender {
  constructor(
    private readonly database: SenderDatabase,
    private readonly wakeUps: SenderWakeUps,
    /** Called once for each queue of each statement that succeeds. */
    private readonly onSentTo?: (queue: string) => void,
  ) {}

  async send(drafts: readonly Draft[], how: SendOptions = {}): Promise<Enqueued[]> {
    const { transaction, keyWaitMs } = how;
    const queues = new Set<string>();
    let hasOptions = false;
    const payloads = drafts.map((draft) => {
      queues.add(draft.queue);
      hasOptions ||= draft.options !== undefined;
      return draft.json;
    });
    const areFlows = drafts[0]?.node !== undefined;
    const namesQueues = queues.size > 1 || areFlows;
    const options = hasOptions || namesQueues ? encodeOptions(drafts, namesQueues) : null;
    const json = this.database.charset.escape(jsonArray(payloads));
    const sender = transaction ? null : this.wakeUps.takeLeadingEdge(drafts.length);

    const batch = [drafts[0]?.queue ?? null, json, options, sender];
    const [name, values]: [string, SqlValue[]] = areFlows
      ? ['enqueue_flows', [json, options, sender]]
      : keyWaitMs
        ? ['enqueue_keyed', [...batch, keyWaitMs]]
        : ['enqueue_many', batch];
    const reply = await this.database.call<EnqueueReply | null>(name, values, {
      via: transaction,
      timeoutMs: timeoutFor(json.length, drafts.length),
    });
    if (!reply) throw new KeyHeld();
    const { ids, duplicates = [], from } = reply;

    const wake = (): void => {
      for (const queue of queues) this.wakeUps[sender ? 'here' : 'everywhere'](queue, from);
    };
    if (transaction) transaction.afterCommit(wake);
    else wake();
    for (const queue of queues) this.onSentTo?.(queue);

    const results = ids.map((id) => ({ id, duplicate: false }));
    for (const position of duplicates) (results[position - 1] as Enqueued).duplicate = true;
    return results;
  }
}

/** Brackets added after the join would make a second copy of all the text. It changes `items`. */
function jsonArray(items: string[]): string {
  items[0] = `[${items[0] ?? ''}`;
  items[items.length - 1] += ']';
  return items.join();
}

function encodeOptions(drafts: readonly Draft[], namesQueues: boolean): string {
  return JSON.stringify(
    drafts.map(({ queue, options, node }) =>
      namesQueues ? { ...options, ...node, queue } : (options ?? {}),
    ),
  );
}
