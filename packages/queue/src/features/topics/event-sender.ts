import type { Draft } from '../../enqueue/job-drafter.js';
import {
  type FannedOut,
  jsonArray,
  KeyHeld,
  resultsOf,
  type SenderDatabase,
  type SenderWakeUps,
  type SendOptions,
} from '../../enqueue/job-sender.js';
import { keyedByTopic } from '../../model/topic-key.js';
import { timeoutFor } from '../../store/calls/queue-database.js';
import { publishKeyed, publishMany } from './calls.js';

/** Only the statement knows how many subscribers there are, so its deadline allows for this many. */
const ASSUMED_SUBSCRIBERS = 20;

/** Publishes drafts whose `queue` is a topic in one statement, and wakes the subscribers once it has committed. */
export class EventSender {
  constructor(
    private readonly database: SenderDatabase,
    private readonly wakeUps: SenderWakeUps,
  ) {}

  async send(drafts: readonly Draft[], how: SendOptions = {}): Promise<FannedOut[]> {
    const { transaction, keyWaitMs } = how;
    const hasOptions = drafts.some(({ options }) => options);
    const args = {
      topics: drafts.map(({ queue }) => queue),
      payloads: jsonArray(drafts.map(({ json }) => json)),
      options: hasOptions
        ? drafts.map(({ queue, options }) => keyedByTopic(options ?? {}, queue))
        : null,
      sender: transaction ? null : this.wakeUps.tryReserveNotify(drafts.length),
    };
    const timeoutMs = timeoutFor(args.payloads.length, ASSUMED_SUBSCRIBERS * drafts.length);
    const sending = { via: transaction, timeoutMs };
    const parts = await (keyWaitMs
      ? this.database.call(publishKeyed, { ...args, waitMs: keyWaitMs }, sending)
      : this.database.call(publishMany, args, sending));
    if (!parts) throw new KeyHeld();

    const wake = (): void => {
      for (const { queues, enqueued } of parts) {
        for (const queue of new Set(queues))
          this.wakeUps[args.sender ? 'here' : 'everywhere'](queue, enqueued.from);
      }
    };
    if (transaction) transaction.afterCommit(wake);
    else wake();

    const results = drafts.map((): FannedOut => []);
    for (const { events, queues, enqueued } of parts) {
      resultsOf(enqueued).forEach(({ id, duplicate }, index) => {
        results[events[index]! - 1]!.push({ queue: queues[index]!, id, duplicate });
      });
    }
    return results;
  }
}
