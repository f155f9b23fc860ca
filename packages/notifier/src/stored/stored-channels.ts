import { AsyncResource } from 'node:async_hooks';
import {
  type CallerTransaction,
  type Logger,
  type PgQueueError,
  Semaphore,
} from '@pg-queue/common';
import { checkChannel, type CheckedChannel, type GapReason } from '../channels/channel.js';
import type { NotifierCounters } from '../subscriptions/handler-failures.js';
import { Subscriber, type SubscriberOptions } from '../subscriptions/subscriber.js';
import { closedError, noSubscriber, type Subscriptions } from '../subscriptions/subscriptions.js';
import { ChannelTail, lastIdOf, type Start } from './channel-tail.js';
import { END_ID, type MessageStore } from './message-store.js';
import { Reader } from './reader.js';

const MOST_OWN_READS = 3;

/** A subscriber that has been added. */
export interface Added {
  /** Resolves once it gets whatever is sent from then on. On a stored channel it gives the id of its place. */
  ready: () => Promise<string | void>;
  /** Removes it, and waits for its last call. */
  stop: () => Promise<void>;
}

/** A process's subscriptions to stored channels. Until there is one, it reads and listens to nothing. */
export class StoredChannels {
  // Reads and handlers must not run in the async context of whoever happened to subscribe or send.
  private readonly context = new AsyncResource('PgQueueStoredChannel');
  private readonly tails = new Map<string, ChannelTail>();
  private readonly ownReads = new Semaphore(MOST_OWN_READS);
  /** Each resolves once its reader has a place, from which it misses nothing. */
  private readonly starts = new WeakMap<Reader, Promise<string>>();
  private stopSignals?: () => unknown;
  private isClosed = false;

  constructor(
    readonly store: MessageStore,
    private readonly subscriptions: Subscriptions,
    private readonly logger: Logger,
    private readonly counters: NotifierCounters,
  ) {}

  async send(channel: CheckedChannel, json: string, within?: CallerTransaction): Promise<void> {
    await this.store.append(channel, json, within);
    if (this.subscriptions.isListening(this.store.signalChannel)) return;
    // No signal will come, but this process's own subscribers need not wait for the poll.
    const refresh = (): void => void this.settleAndRefresh(channel.name).catch(() => undefined);
    if (within) within.afterCommit(refresh);
    else void this.refresh(channel.name);
  }

  add(options: SubscriberOptions & Start): Added {
    if (this.isClosed) {
      options.onEnd();
      return { stop: () => Promise.resolve(), ready: () => Promise.reject(closedError()) };
    }
    return this.context.runInAsyncScope(() => {
      const { channel } = options;
      const tail = this.tails.get(channel.name) ?? this.open(channel.name);
      const subscriber = new Subscriber(options, this.logger, this.counters);
      const reader: Reader = new Reader(channel, subscriber, (from) => tail.readFor(reader, from));
      tail.readers.add(channel.key, reader);
      const start = tail.place(reader, options).then((id) => {
        if (this.isClosed) throw closedError();
        return id;
      });
      this.starts.set(reader, start);
      start.catch((error: PgQueueError) => {
        subscriber.end(error);
        void this.remove(tail, reader);
      });
      return { stop: () => this.remove(tail, reader), ready: () => start };
    });
  }

  async ready({ name, key }: CheckedChannel): Promise<void> {
    if (this.isClosed) throw closedError();
    const readers = this.tails.get(name)?.readers;
    if (!readers) throw noSubscriber(name);
    const wanted = key === undefined ? readers.all : readers.of(key);
    await Promise.all(wanted.map((reader) => this.starts.get(reader)!));
  }

  async lastId(channel: CheckedChannel): Promise<string> {
    await this.store.settle(channel.name);
    return lastIdOf(await this.store.readKey(channel, END_ID));
  }

  /** Resolves when every handler has finished with all that is stored by now. */
  async caughtUp(): Promise<void> {
    for (const [name, { readers }] of this.tails) {
      await this.settleAndRefresh(name);
      for (const reader of readers.all) await this.starts.get(reader)?.then(() => reader.idle());
    }
  }

  fakeGap({ name, key }: CheckedChannel, reason: GapReason): void {
    const readers = this.tails.get(name)?.readers;
    for (const reader of (key === undefined ? readers?.all : readers?.of(key)) ?? []) {
      this.context.runInAsyncScope(() => reader.fakeGap(reason));
    }
  }

  rewind(): void {
    for (const tail of this.tails.values()) tail.rewind();
  }

  close(): void {
    this.isClosed = true;
    for (const tail of this.tails.values()) {
      for (const reader of tail.readers.all) {
        reader.subscriber.end();
        void this.remove(tail, reader);
      }
    }
  }

  private open(name: string): ChannelTail {
    const { store, logger, ownReads } = this;
    const tail = new ChannelTail(name, { store, logger, ownReads });
    this.tails.set(name, tail);
    if (this.stopSignals) return tail;
    const refreshAll = (): void => this.tails.forEach((each) => void each.refresh());
    this.stopSignals = this.subscriptions.add({
      channel: checkChannel(store.signalChannel),
      handler: (event) =>
        event.type === 'message' ? void this.refresh(event.payload as string) : refreshAll(),
      // Without notifications the poll is quicker.
      onEnd: () => {},
    });
    this.subscriptions.ready(store.signalChannel).then(refreshAll, refreshAll);
    return tail;
  }

  private remove(tail: ChannelTail, reader: Reader): Promise<void> {
    const { name, key } = reader.channel;
    reader.stop();
    reader.subscriber.stop();
    tail.readers.delete(key, reader);
    if (tail.readers.isEmpty && this.tails.get(name) === tail) {
      tail.stop();
      this.tails.delete(name);
    }
    if (this.tails.size === 0) {
      this.stopSignals?.();
      this.stopSignals = undefined;
    }
    return this.subscriptions.trackLastCall(reader.subscriber);
  }

  private refresh(name: string): Promise<void> | undefined {
    return this.context.runInAsyncScope(() => this.tails.get(name)?.refresh());
  }

  private async settleAndRefresh(name: string): Promise<void> {
    if (!this.tails.has(name)) return;
    await this.store.settle(name);
    await this.refresh(name);
  }
}
