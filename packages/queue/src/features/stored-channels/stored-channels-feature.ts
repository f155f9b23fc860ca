import { AsyncResource } from 'node:async_hooks';
import {
  boundBacklog,
  type CallerTransaction,
  messageOf,
  performance,
  RetryLog,
} from '@pg-queue/common';
import {
  type CheckedChannel,
  idBeforeTime,
  type MessageStore,
  type Page,
  toId,
} from '@pg-queue/notifier';
import { isEncodedJson, mayHoldEncoded } from '../../model/codec.js';
import type { Core, Feature } from '../../run/feature.js';
import { holdMessage, readChannel, readKey } from './calls.js';
import { ChannelWriter } from './channel-writer.js';

/** Beyond this many, the writers of channels that are at rest are dropped. */
const WRITERS_KEPT = 100;
/** How often the database's clock is read, while a message may be from before a moment or after. */
const CLOCK_READINGS = 3;

/** The tables behind the notifier's stored channels. */
export class StoredChannelsFeature implements Feature, MessageStore {
  readonly services = [];
  readonly signalChannel: string;
  // A writer serves many callers, so it must not keep the async context of the first.
  private readonly context = new AsyncResource('PgQueueChannelWriter');
  private readonly writers = new Map<string, ChannelWriter>();
  private readonly settleFailures: RetryLog;
  private hasWarnedOfCodec = false;

  constructor(private readonly core: Core) {
    this.signalChannel = core.database.channel('stored');
    this.settleFailures = new RetryLog('Releasing committed messages', core.logger);
    core.notifier.useStore(this);
  }

  get pollMs(): number {
    return this.core.signals.pollMs;
  }

  append(channel: CheckedChannel, json: string, transaction?: CallerTransaction): Promise<unknown> {
    if (transaction) return this.hold(channel, json, transaction);
    const { writes } = this.writerOf(channel.name);
    boundBacklog(writes.backlog + json.length, `messages of channel "${channel.name}"`);
    return writes.call({ channel, json });
  }

  settle(name: string): Promise<unknown> {
    return this.writerOf(name).writes.call(undefined);
  }

  /**
   * This process's own writes are placed exactly, by their order. Those of others are placed by the
   * time in their ids, and in doubt count as later.
   */
  markNow(name: string): () => Promise<string> {
    const nowMicros = performance.now() * 1000;
    const writer = this.writerOf(name);
    const { lastId } = writer;
    return async () => {
      const idBefore = await writer.writes.call(undefined);
      for (let readings = 1; ; readings++) {
        const byClock = idBeforeTime(nowMicros + writer.clockAheadMicros);
        const earlier = byClock > lastId ? byClock : lastId;
        if (earlier >= idBefore) return idBefore;
        if (readings === CLOCK_READINGS) return earlier;
        await writer.writes.call(undefined);
      }
    };
  }

  async readChannel(channel: string, after: string): Promise<Page> {
    return this.decoded(toPage(await this.core.database.call(readChannel, { channel, after })));
  }

  async readKey({ name, key = '' }: CheckedChannel, after: string): Promise<Page> {
    return this.decoded(
      toPage(await this.core.database.call(readKey, { channel: name, key, after })),
    );
  }

  async flush(): Promise<void> {
    await Promise.all(Array.from(this.writers.values(), ({ writes }) => writes.idle()));
  }

  private decoded(page: Page): Page {
    for (const segment of page.segments) {
      if (!segment.payloads || !mayHoldEncoded(segment.payloads)) continue;
      const lines = segment.payloads.split('\n');
      segment.payloads = lines.map((line) => this.decodedLine(line)).join('\n');
    }
    return page;
  }

  /** A message that cannot be decoded becomes an empty line, which a subscriber gets as a gap. */
  private decodedLine(line: string): string {
    if (!isEncodedJson(line)) return line;
    try {
      return this.core.database.values.decodeJson(line, 'A stored message');
    } catch (error) {
      if (!this.hasWarnedOfCodec) this.core.logger.warn(messageOf(error));
      this.hasWarnedOfCodec = true;
      return '';
    }
  }

  private async hold(
    { name, key = '', keepFor }: CheckedChannel,
    payload: string,
    via: CallerTransaction,
  ): Promise<void> {
    const args = { channel: name, key, keepMs: keepFor!, payload };
    await this.core.database.call(holdMessage, args, { via });
    // If this fails, the channel's next write or any subscriber's poll does it.
    via.afterCommit(() => {
      this.settle(name).then(
        () => this.settleFailures.succeeded(),
        (error) => this.settleFailures.failed(messageOf(error)),
      );
    });
  }

  private writerOf(name: string): ChannelWriter {
    let writer = this.writers.get(name);
    if (writer) return writer;
    if (this.writers.size >= WRITERS_KEPT) {
      for (const [other, { writes }] of this.writers)
        if (writes.backlog === 0) this.writers.delete(other);
    }
    writer = this.context.runInAsyncScope(() => new ChannelWriter(this.core.database, name));
    this.writers.set(name, writer);
    return writer;
  }
}

function toPage(rows: (string | null)[][]): Page {
  return {
    segments: rows.map(([key, lastId, previousId, previousInChannel, payloads]) => ({
      key: key || undefined,
      lastId: toId(lastId!),
      previousId: toId(previousId!),
      previousInChannel: toId(previousInChannel!),
      payloads: payloads ?? null,
    })),
    hasMore: rows.at(-1)?.[5] === 't',
  };
}
