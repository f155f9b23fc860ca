import type { PgQueueError } from '@pg-queue/common';
import { gap, type ChannelEvent } from '../channels/channel-event.js';
import type { Subscriber } from './subscriber.js';

/** The subscribers of one channel, and the callers who wait for its LISTEN. */
export class Audience {
  private readonly members = new Set<Subscriber>();
  // Handlers subscribe and unsubscribe during a broadcast, so it goes over a copy.
  private copy?: Subscriber[];
  private readonly waiting: { resolve(): void; reject(error: Error): void }[] = [];

  constructor(
    private readonly channel: string,
    /** Whether a `reconnected` gap is owed. */
    private interrupted: boolean,
  ) {}

  get subscribers(): readonly Subscriber[] {
    return (this.copy ??= [...this.members]);
  }

  get empty(): boolean {
    return this.members.size === 0;
  }

  add(subscriber: Subscriber): void {
    this.members.add(subscriber);
    this.copy = undefined;
  }

  remove(subscriber: Subscriber): void {
    this.members.delete(subscriber);
    this.copy = undefined;
    // Nobody is left who could miss anything.
    if (this.empty) this.release();
  }

  wait(): Promise<void> {
    return new Promise((resolve, reject) => this.waiting.push({ resolve, reject }));
  }

  /** A notification can be read before the reply to its LISTEN is, but follows the gap. */
  deliver(event: ChannelEvent): void {
    if (this.interrupted && event.type === 'message') this.resume();
    const subscribers = this.copy ?? this.subscribers;
    for (let index = 0; index < subscribers.length; index++) subscribers[index]?.push(event);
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
