import { AsyncResource } from 'node:async_hooks';
import { type Logger, nearest } from '@pg-queue/common';
import { handledQueues } from './calls.js';
import type { SenderDatabase } from './job-sender.js';

/** Names can be made up at run time without end. */
const MOST_NAMES = 10_000;

/**
 * A warning for each of these queues that never had a handler and is spelt almost like one that did.
 * Any other name may be that of a queue whose worker is yet to be deployed, or which SQL reads.
 */
export async function misspeltQueues(
  database: SenderDatabase,
  queues: readonly string[],
  alsoKnown: Iterable<string> = [],
): Promise<string[]> {
  const known = [...alsoKnown, ...(await database.call(handledQueues, {}))];
  return queues.flatMap((queue) => {
    const meant = known.includes(queue) ? undefined : nearest(queue, known);
    if (meant === undefined) return [];
    const [typed, near] = [queue, meant].map((name) => JSON.stringify(name));
    return `A job was enqueued to ${typed}, which has never had a handler. Did you mean ${near}?`;
  });
}

/** Warns once of each misspelt queue that this process enqueues to. No enqueue waits for it. */
export class QueueNameCheck {
  private readonly seen = new Set<string>();
  private readonly waiting: string[] = [];
  /** The queues of this app's handlers. It is set from `start` until `stop`. */
  private ownQueues?: ReadonlySet<string>;
  private isChecking = false;
  /** Bound here, so that it never runs in the async context of a caller's transaction. */
  private readonly checkApart = AsyncResource.bind(() => void this.check());

  constructor(
    private readonly database: SenderDatabase,
    private readonly logger: Logger,
  ) {}

  note(queue: string): void {
    if (this.seen.has(queue) || this.seen.size >= MOST_NAMES) return;
    this.seen.add(queue);
    this.waiting.push(queue);
    this.checkApart();
  }

  /** Jobs can be enqueued before the handlers are known, so their queues wait for this. */
  start(ownQueues: readonly string[]): void {
    this.ownQueues = new Set(ownQueues);
    this.checkApart();
  }

  stop(): void {
    this.ownQueues = undefined;
  }

  private async check(): Promise<void> {
    if (this.isChecking) return;
    this.isChecking = true;
    while (this.ownQueues && this.waiting.length > 0) {
      const own = this.ownQueues;
      const queues = this.waiting.splice(0, 100).filter((queue) => !own.has(queue));
      if (queues.length === 0) continue;
      // The warning is only a help, and other statements report a database that is away.
      const warnings = await misspeltQueues(this.database, queues, own).catch(() => []);
      for (const warning of warnings) this.logger.warn(warning);
    }
    this.isChecking = false;
  }
}
