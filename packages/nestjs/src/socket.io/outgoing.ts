import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  Batcher,
  fitsIn,
  hasCode,
  type Logger,
  messageOf,
  PgQueueError,
  RetryLog,
  sendInHalves,
} from '@pg-queue/common';
import { type Entry, pack } from './entries.js';

const MAX_ENTRY_BYTES = 16 * 1024 * 1024;
const MAX_BATCH_CHARACTERS = 128 * 1024;
const MAX_BACKLOG_CHARACTERS = 64 * 1024 * 1024;
const RETRY_MS = 250;
/** An entry for no namespace. It fills a number, as a hole would make all clients reconnect. */
const BLANK = '[{}]';

interface Numbered {
  number: number;
  json: string;
}

/** Sends one server's entries in order and in batches, and repeats a batch until it is stored. */
export class Outgoing {
  readonly server = randomBytes(8).toString('hex');
  /** The number of the last entry. */
  count = 0;
  /** From when the backlog is full until it has been sent. */
  isDropping = false;
  private readonly batcher = new Batcher<Numbered>({
    send: (entries) =>
      sendInHalves(entries, {
        send: (some) => this.sendBatch(some),
        blamesAnItem: isRefused,
        fail: ([entry]) => this.dropRefused(entry!),
      }),
    weigh: ({ json }) => json.length,
    maxWeight: MAX_BATCH_CHARACTERS,
  });
  private readonly failures: RetryLog;
  private isStopped = false;

  constructor(
    private readonly store: (batch: string) => Promise<void>,
    private readonly logger: Logger,
  ) {
    this.failures = new RetryLog('Sending socket.io packets to other servers', logger);
  }

  /** Gives the entry's JSON. It throws if the entry cannot travel. */
  add(entry: Entry): string {
    const json = JSON.stringify(pack(entry));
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

  /** A codec that also refuses a blank is out of order, and the entry waits for it. */
  private async dropRefused(entry: Numbered): Promise<void> {
    for (let json = BLANK; ; json = json === BLANK ? entry.json : BLANK) {
      try {
        await this.sendBatch([{ ...entry, json }]);
        if (json !== BLANK) return;
        return this.logger.error(
          'ENCODE_FAILED: the codec refused a socket.io packet, so it did not reach the other servers.',
        );
      } catch (error) {
        if (json !== BLANK) continue;
        this.failures.failed(messageOf(error));
        await sleep(RETRY_MS);
      }
    }
  }

  /** It throws only if the codec refuses the batch. */
  private async sendBatch(entries: Numbered[]): Promise<void> {
    const list = entries.map(({ json }) => json).join();
    const batch = `{"server":"${this.server}","first":${entries[0]!.number},"entries":[${list}]}`;
    const store = (): Promise<void> =>
      this.store(batch).catch((error) => {
        if (hasCode(error, 'CLOSED')) this.stop();
        throw error;
      });
    await this.failures.persist(store, () => !this.isStopped, isRefused);
  }
}

function isRefused(error: unknown): boolean {
  return hasCode(error, 'ENCODE_FAILED');
}
