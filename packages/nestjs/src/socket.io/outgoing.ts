import { setTimeout as sleep } from 'node:timers/promises';
import {
  Batcher,
  fitsIn,
  hasCode,
  type Logger,
  messageOf,
  PgQueueError,
  RetryLog,
} from '@pg-queue/common';
import { binaryOnly, toRichJson } from '../notifications/rich-json.js';
import type { Entry } from './entries.js';

const MAX_ENTRY_BYTES = 16 * 1024 * 1024;
const MAX_BATCH_CHARACTERS = 128 * 1024;
const MAX_BACKLOG_CHARACTERS = 64 * 1024 * 1024;
const RETRY_MS = 250;

interface Numbered {
  number: number;
  json: string;
}

/** Sends one server's entries in order and in batches, and repeats a batch until it is stored. */
export class Outgoing {
  /** The number of the last entry. */
  count = 0;
  /** From when the backlog is full until it has been sent. */
  isDropping = false;
  private readonly batcher = new Batcher<Numbered>({
    send: (entries) => this.sendBatch(entries),
    weigh: ({ json }) => json.length,
    maxWeight: MAX_BATCH_CHARACTERS,
  });
  private readonly failures: RetryLog;
  private isStopped = false;

  constructor(
    private readonly server: string,
    private readonly store: (batch: string) => Promise<void>,
    private readonly logger: Logger,
  ) {
    this.failures = new RetryLog('Sending socket.io packets to other servers', logger);
  }

  /** Gives the entry's JSON. It throws if the entry cannot travel. */
  add(entry: Entry): string {
    const json = JSON.stringify(toRichJson(entry, binaryOnly));
    if (!fitsIn(json, MAX_ENTRY_BYTES)) {
      throw new PgQueueError(
        'PAYLOAD_TOO_LARGE',
        `A socket.io packet is over ${MAX_ENTRY_BYTES} bytes as JSON, with binary data in base64.`,
      );
    }
    // One that is dropped leaves a hole in the numbers, from which the others learn of the loss.
    const number = ++this.count;
    this.isDropping &&= this.batcher.backlog > 0;
    if (!this.isDropping && this.batcher.backlog + json.length > MAX_BACKLOG_CHARACTERS) {
      this.isDropping = true;
      this.logger.error(
        'BACKLOG_FULL: too many socket.io packets wait for the database, so new ones are dropped. ' +
          "The other servers' clients will be made to reconnect.",
      );
    }
    if (!this.isDropping) this.batcher.add({ number, json });
    return json;
  }

  idle(): Promise<void> {
    return this.batcher.idle();
  }

  stop(): void {
    this.isStopped = true;
  }

  private async sendBatch(entries: Numbered[]): Promise<void> {
    const list = entries.map(({ json }) => json).join();
    const batch = `{"server":"${this.server}","first":${entries[0]!.number},"entries":[${list}]}`;
    while (!this.isStopped) {
      try {
        await this.store(batch);
        return this.failures.succeeded();
      } catch (error) {
        if (hasCode(error, 'CLOSED')) return this.stop();
        this.failures.failed(messageOf(error));
        await sleep(RETRY_MS);
      }
    }
  }
}
