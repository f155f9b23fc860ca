import type { PgQueueError } from '@pg-queue/common';
import { gap, type ChannelEvent } from '../channels/channel-event.js';
import { splitKey } from '../channels/keyed-text.js';
import { ByKey } from './by-key.js';
import type { Subscriber } from './subscriber.js';

function pushTo(subscribers: readonly Subscriber[], event: ChannelEvent): void {
  for (let index = 0; index < subscribers.length; index++) subscribers[index]?.push(event);
}

/** The subscribers of one channel, and the callers who wait for its LISTEN. */
export class Audience {
  private readonly members = new ByKey<Subscriber>();
  private readonly waiting: { resolve(): void; reject(error: Error): void }[] = [];

  constructor(
    private readonly channel: string,
    /** Whether a `reconnected` gap is owed. */
    private interrupted: boolean,
  ) {}

  get subscribers(): readonly Subscriber[] {
    return this.members.all;
  }

  get empty(): boolean {
    return this.members.isEmpty;
  }

  add(subscriber: Subscriber): void {
    this.members.add(subscriber.channel.key, subscriber);
  }

  remove(subscriber: Subscriber): void {
    this.members.delete(subscriber.channel.key, subscriber);
    // Nobody is left who could miss anything.
    if (this.empty) this.release();
  }

  wait(): Promise<void> {
    return new Promise((resolve, reject) => this.waiting.push({ resolve, reject }));
  }

  /** A notification can be read before the reply to its LISTEN is, but follows the gap. */
  deliver(event: ChannelEvent): void {
    if (event.type === 'gap') return pushTo(this.subscribers, event);
    if (this.interrupted) this.resume();
    const keyed = splitKey(event.payload);
    if (!keyed) return pushTo(this.members.of(undefined), event);
    this.deliverTo(keyed[0], { type: 'message', channel: event.channel, payload: keyed[1] });
    // A subscriber by name gets any text as it came.
    for (const one of this.members.of(undefined)) if (!one.channel.json) one.push(event);
  }

  deliverTo(key: string, event: ChannelEvent): void {
    pushTo(this.members.of(key), event);
  }

  interrupt(): void {
    if (this.interrupted) return;
    this.interrupted = true;
    this.deliver(gap(this.channel, 'disconnected'));
  }

  /** LISTEN is in force. */
  resume(): void {
    this.release();
    if (!this.interrupted) return;
    this.interrupted = false;
    this.deliver(gap(this.channel, 'reconnected'));
  }

  /** Fails those who wait. Subscribers get the error too, unless this is an orderly close. */
  end(error: PgQueueError): void {
    for (const waiter of this.waiting.splice(0)) waiter.reject(error);
    for (const subscriber of this.subscribers) {
      subscriber.end(error.code === 'CLOSED' ? undefined : error);
    }
  }

  private release(): void {
    for (const waiter of this.waiting.splice(0)) waiter.resolve();
  }
}
