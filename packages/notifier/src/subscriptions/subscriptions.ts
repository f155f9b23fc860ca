import { AsyncResource } from 'node:async_hooks';
import { BehaviorSubject, Subscription } from 'rxjs';
import { type Logger, PgQueueError } from '@pg-queue/common';
import { type ChannelEvent, gap } from '../channels/channel.js';
import { splitKey } from '../channels/payload.js';
import type { NotificationSource, SourceStatus } from '../connection/listener-connection.js';
import { ByKey } from './by-key.js';
import type { NotifierCounters } from './handler-failures.js';
import { Subscriber, type SubscriberOptions } from './subscriber.js';

/** `listening` means that `LISTEN` is in force; `disabled`, that notifications cannot arrive. */
export type NotifierState = 'connecting' | 'listening' | 'reconnecting' | 'disabled' | 'closed';

/** What is known of one session. It is thrown away whole, so a late reply changes nothing. */
interface SessionChannels {
  /** LISTEN was confirmed, and no UNLISTEN has been sent since. */
  inForce: Set<string>;
  /** Channels that gained their first subscriber or lost their last. */
  changed: Set<string>;
  syncing: boolean;
}

export function closedError(): PgQueueError {
  return new PgQueueError('CLOSED', 'The notifier is closed, because the app has shut down.');
}

export function noSubscriber(name: string): PgQueueError {
  return new PgQueueError(
    'INVALID_STATE',
    `Channel "${name}" has no subscriber, so it would never be ready. Subscribe first.`,
  );
}

/** Keeps the channels that the connection listens to equal to those that have subscribers. */
export class Subscriptions {
  readonly state = new BehaviorSubject<NotifierState>('connecting');
  // Handlers must not run in the async context of whoever happened to subscribe or close.
  private readonly context = new AsyncResource('PgQueueNotification');
  private readonly audiences = new Map<string, Audience>();
  /** The calls that are still running in subscribers that have been stopped. */
  private readonly lastCalls = new Set<Promise<void>>();
  private readonly feed = new Subscription();
  private session?: SessionChannels;
  /** Why no more subscriptions are taken. */
  private refusal?: PgQueueError;

  constructor(
    private readonly source: NotificationSource,
    private readonly logger: Logger,
    private readonly counters: NotifierCounters,
  ) {
    source.onEvent = this.deliver.bind(this);
    this.feed.add(source.status$.subscribe(this.context.bind(this.follow.bind(this))));
  }

  /** Adds a subscriber, and gives the function that removes it and waits for its last call. */
  add(options: SubscriberOptions): () => Promise<void> {
    if (this.refusal) {
      options.onEnd(this.refusal.code === 'CLOSED' ? undefined : this.refusal);
      return () => Promise.resolve();
    }
    const { name } = options.channel;
    const subscriber = this.context.runInAsyncScope(
      () => new Subscriber(options, this.logger, this.counters),
    );
    const audience = this.audiences.get(name) ?? this.open(name);
    audience.add(subscriber);
    return () => {
      subscriber.stop();
      audience.remove(subscriber);
      if (audience.empty && this.audiences.get(name) === audience) {
        this.audiences.delete(name);
        this.markChanged(name);
      }
      return this.trackLastCall(subscriber);
    };
  }

  /** Delivers an event that did not come from the connection, outside its sender's async context. */
  inject(event: ChannelEvent, key?: string): void {
    this.context.runInAsyncScope(() =>
      key === undefined
        ? this.deliver(event)
        : this.audiences.get(event.channel)?.deliverTo(key, event),
    );
  }

  isListening(name: string): boolean {
    return this.session?.inForce.has(name) ?? false;
  }

  async ready(name: string): Promise<void> {
    if (this.refusal) throw this.refusal;
    const audience = this.audiences.get(name);
    if (!audience) throw noSubscriber(name);
    if (!this.isListening(name)) await audience.wait();
  }

  async idle(): Promise<void> {
    const subscribers = [...this.audiences.values()].flatMap((audience) => audience.subscribers);
    await Promise.all([...subscribers.map((subscriber) => subscriber.idle()), ...this.lastCalls]);
  }

  close(): void {
    if (this.state.value === 'closed') return;
    this.feed.unsubscribe();
    this.end('closed', closedError());
    this.state.complete();
  }

  /** Makes `idle` wait for the running call of a subscriber that has been stopped. */
  trackLastCall(subscriber: Subscriber): Promise<void> {
    const call = subscriber.idle().then(() => void this.lastCalls.delete(call));
    this.lastCalls.add(call);
    return call;
  }

  private open(name: string): Audience {
    const audience = new Audience(name, this.state.value === 'reconnecting');
    this.audiences.set(name, audience);
    this.markChanged(name);
    return audience;
  }

  private deliver(event: ChannelEvent): void {
    if (event.type === 'message') this.counters.received++;
    this.audiences.get(event.channel)?.deliver(event);
  }

  private follow(status: SourceStatus): void {
    if (status === 'connected') {
      this.session = { inForce: new Set(), changed: new Set(this.audiences.keys()), syncing: true };
      void this.sync(this.session);
    } else if (status === 'reconnecting') {
      this.session = undefined;
      if (this.state.value !== 'reconnecting') this.state.next('reconnecting');
      for (const audience of this.audiences.values()) audience.interrupt();
    } else if (status === 'disabled') {
      const reason = this.source.unavailableReason ?? 'Notifications are unavailable.';
      this.end('disabled', new PgQueueError('NOTIFICATIONS_UNAVAILABLE', reason));
    } else if (status === 'closed') {
      this.close();
    }
  }

  private end(state: NotifierState, refusal: PgQueueError): void {
    const audiences = [...this.audiences.values()];
    this.audiences.clear();
    this.session = undefined;
    this.refusal = refusal;
    this.state.next(state);
    for (const audience of audiences) {
      for (const subscriber of audience.subscribers) void this.trackLastCall(subscriber);
      audience.end(refusal);
    }
  }

  private markChanged(name: string): void {
    const { session } = this;
    if (!session) return;
    session.changed.add(name);
    if (session.syncing) return;
    session.syncing = true;
    // Changes made in one go share a statement, and those that cancel out need none.
    this.context.runInAsyncScope(() => void Promise.resolve().then(() => void this.sync(session)));
  }

  private async sync(session: SessionChannels): Promise<void> {
    while (this.session === session) {
      const { inForce, changed } = session;
      const listen = [...changed].filter((name) => this.audiences.has(name) && !inForce.has(name));
      const unlisten = [...changed].filter(
        (name) => !this.audiences.has(name) && inForce.has(name),
      );
      changed.clear();
      for (const name of unlisten) inForce.delete(name);
      let refused: string[] | undefined = [];
      if (listen.length + unlisten.length > 0) {
        refused = await this.source.changeChannels(listen, unlisten).catch(() => undefined);
        if (!refused || this.session !== session) return;
      }
      this.confirm(session, listen, refused);
      if (changed.size === 0) break;
    }
    session.syncing = false;
  }

  private confirm(session: SessionChannels, names: string[], refused: string[]): void {
    for (const name of names) if (!refused.includes(name)) session.inForce.add(name);
    for (const name of refused) {
      const audience = this.audiences.get(name);
      this.audiences.delete(name);
      const message = `The database's encoding cannot hold the channel name "${name}".`;
      audience?.end(new PgQueueError('INVALID_NAME', message));
    }
    if (this.state.value === 'reconnecting') this.counters.reconnects++;
    if (this.state.value !== 'listening' && !this.refusal) this.state.next('listening');
    for (const name of names) if (session.inForce.has(name)) this.audiences.get(name)?.resume();
  }
}

function pushTo(subscribers: readonly Subscriber[], event: ChannelEvent): void {
  for (let index = 0; index < subscribers.length; index++) subscribers[index]?.push(event);
}

/** The subscribers of one channel, and the callers who wait for its LISTEN. */
class Audience {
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
