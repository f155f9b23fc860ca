import { AsyncResource } from 'node:async_hooks';
import { Observable, ReplaySubject, takeUntil } from 'rxjs';
import {
  callback,
  type CallerTransaction,
  type Charset,
  describeFailure,
  type Executor,
  integer,
  type Logger,
  parseOptions,
  PgQueueError,
  refuseExtra,
  unchecked,
} from '@pg-queue/common';
import {
  type CacheKey,
  type CacheOptions,
  createCache,
  type NotifiedCache,
} from './cache/notified-cache.js';
import {
  type ChannelEvent,
  type ChannelInput,
  type ChannelRef,
  checkChannel,
  type CheckedChannel,
  checkEncoding,
  type EventOf,
  gap,
  type GapReason,
  isStored,
  type StoredChannel,
} from './channels/channel.js';
import { encodePayload, joinKey } from './channels/payload.js';
import type { NotificationSource } from './connection/listener-connection.js';
import { BatchSender } from './sending/batch-sender.js';
import { Publisher } from './sending/publisher.js';
import { followListening } from './server-sent-events.js';
import type { Start } from './stored/channel-tail.js';
import { afterRule, type MessageStore } from './stored/message-store.js';
import { type Added, StoredChannels } from './stored/stored-channels.js';
import { guarded } from './subscriptions/guarded-observable.js';
import {
  createCounters,
  HandlerFailures,
  type NotifierCounters,
} from './subscriptions/handler-failures.js';
import type { SubscriberOptions } from './subscriptions/subscriber.js';
import { closedError, type NotifierState, Subscriptions } from './subscriptions/subscriptions.js';

/** Options of `Notifier.listen`. */
export interface ListenOptions {
  /** On a stored channel: first gives the messages after this id, or all of them for `'start'`. */
  after?: string;
}

/** Options of `Notifier.subscribe` and `@OnNotify`. */
export interface SubscribeOptions extends ListenOptions {
  /** How many events may wait for an async handler before the oldest give way. Default 1000. */
  bufferSize?: number;
}

/** Options of `Notifier.notify`. */
export interface NotifyOptions {
  /** The `EntityManager` of the transaction to join. Its `Repository` or `QueryRunner` serves too. */
  manager?: object;
}

/** What `Notifier.subscribe` resolves to. */
export interface ChannelSubscription {
  /** Stops the handler from being called again, and drops what waits for it. */
  unsubscribe(): void;
}

/** What `Notifier.subscribeHeld` resolves to. */
export interface HeldSubscription {
  /** Lets the handler have what has arrived so far, in order, and all that follows. */
  release(): void;
  /** Unsubscribes, and resolves when the call that is running, if any, has ended. Never rejects. */
  stop(): Promise<void>;
}

/** What the module gives a notifier. */
export interface NotifierWiring {
  pool: Executor;
  connection: NotificationSource;
  logger: Logger;
  /** The transaction of a manager, or the ambient one, if any, for `undefined`. */
  transactionOf: (manager: unknown) => CallerTransaction | undefined;
  /** What the database's encoding can hold. Default: everything. */
  charset?: Charset;
  /** Runs a cache's load so that it reads from the primary, where there are replicas. */
  readFromPrimary?: <T>(load: () => T) => T;
}

const LISTEN_RULES = { after: afterRule };
const SUBSCRIBE_RULES = { ...LISTEN_RULES, bufferSize: integer(1, 10_000_000) };
const NOTIFY_RULES = { manager: unchecked };

/** Throws `INVALID_OPTION` unless `options` suit `subscribe`. `subject` names them in the error. */
export function checkSubscribeOptions(options: unknown, subject: string): SubscribeOptions {
  return parseOptions(options, SUBSCRIBE_RULES, subject);
}

function requireStored(channel: CheckedChannel, what: string): void {
  if (isStored(channel)) return;
  throw new PgQueueError(
    'INVALID_OPTION',
    `${what} needs a stored channel. Define "${channel.name}" with the option keepFor.`,
  );
}

/** Sends and receives Postgres notifications. All channels share one connection. */
export class Notifier {
  private readonly context = new AsyncResource('PgQueueCacheLoad');
  private readonly totals = createCounters();
  private readonly subscriptions: Subscriptions;
  private readonly publisher: Publisher;
  private readonly sender: BatchSender;
  private readonly streamsEnd = new ReplaySubject<void>(1);
  private stored?: StoredChannels;
  private closed = false;

  /** The current state and each change. It completes after `closed`. */
  readonly state$: Observable<NotifierState>;

  /** @internal Inject the notifier instead of making one. */
  constructor(private readonly wiring: NotifierWiring) {
    this.subscriptions = new Subscriptions(wiring.connection, wiring.logger, this.totals);
    this.sender = new BatchSender(wiring.pool);
    this.publisher = new Publisher(this.send.bind(this), wiring.charset);
    this.state$ = guarded(this.subscriptions.state, (error) =>
      wiring.logger.error(describeFailure('An observer of state$ failed', error)),
    );
  }

  /** The latest value of `state$`. */
  get state(): NotifierState {
    return this.subscriptions.state.value;
  }

  /** In the state `disabled`, why notifications cannot arrive and what to do about it. */
  get unavailableReason(): string | undefined {
    return this.state === 'disabled' ? this.wiring.connection.unavailableReason : undefined;
  }

  /** A snapshot of the running totals, for metrics. */
  get counters(): NotifierCounters {
    return { ...this.totals };
  }

  /**
   * A channel's messages and gaps. `LISTEN` starts with the first subscriber and ends after the
   * last. It completes on shutdown, and fails with `NOTIFICATIONS_UNAVAILABLE` if none can arrive.
   */
  listen<C extends ChannelRef>(
    channel: C,
    options?: ListenOptions,
    ...extra: []
  ): Observable<EventOf<C>> {
    refuseExtra(extra, 'listen', 'a channel and one object of options');
    return this.listenUntilClosed(channel, options).pipe(takeUntil(this.streamsEnd));
  }

  /** @internal Like `listen`, but it goes on after `endStreams`. */
  listenUntilClosed<C extends ChannelRef>(
    channel: C,
    options?: ListenOptions,
  ): Observable<EventOf<C>> {
    const { after } = parseOptions(options, LISTEN_RULES, 'listen options');
    const checked = this.checkToReceive(channel, after);
    const failures = new HandlerFailures(checked.name, this.wiring.logger, this.totals);
    const events = new Observable<ChannelEvent<unknown>>((observer) => {
      const { stop, ready } = this.add({
        after,
        isFromNow: true,
        channel: checked,
        handler: (event) => observer.next(event),
        onEnd: (error) => (error ? observer.error(error) : observer.complete()),
      });
      followListening({ isStored: isStored(checked), after, ready });
      return () => void stop();
    });
    return guarded(events, (error, event) => failures.report(error, event)) as Observable<
      EventOf<C>
    >;
  }

  /** Resolves once a channel's subscribers get whatever is sent from then on. */
  async ready(channel: ChannelRef, ...extra: []): Promise<void> {
    refuseExtra(extra, 'ready', 'only a channel');
    const checked = checkChannel(channel);
    await (isStored(checked)
      ? this.stored!.ready(checked)
      : this.subscriptions.ready(checked.name));
  }

  /** The id to pass as `after` for just the messages that follow those stored by now. */
  async lastId(channel: StoredChannel, ...extra: []): Promise<string> {
    refuseExtra(extra, 'lastId', 'only a channel');
    const checked = this.checkToReceive(channel);
    requireStored(checked, 'lastId');
    return this.stored!.lastId(checked);
  }

  /**
   * Calls `handler` with a channel's messages and gaps, one at a time, and resolves once listening.
   * A handler that throws is logged and stays subscribed.
   */
  async subscribe<C extends ChannelRef>(
    channel: C,
    handler: (event: EventOf<C>) => unknown,
    options?: SubscribeOptions,
    ...extra: []
  ): Promise<ChannelSubscription> {
    refuseExtra(extra, 'subscribe', 'a channel, a handler and one object of options');
    const parsed = checkSubscribeOptions(options, 'subscribe options');
    return this.subscribeWith(channel, callback<typeof handler>()(handler, 'The handler'), parsed);
  }

  /** @internal Like `subscribe`, with options that are not checked. */
  async subscribeWith<C extends ChannelRef>(
    channel: C,
    handler: (event: EventOf<C>) => unknown,
    options?: SubscribeOptions & Start & Pick<SubscriberOptions, 'heldUntil'>,
  ): Promise<ChannelSubscription & Pick<Added, 'stop'>> {
    const { ready, stop } = this.add({
      ...options,
      channel: this.checkToReceive(channel, options?.after),
      handler: handler as SubscriberOptions['handler'],
      // Before it is listening the caller gets the error; afterwards the connection has logged it.
      onEnd: () => {},
    });
    await ready();
    return { unsubscribe: () => void stop(), stop };
  }

  /** @internal Like `subscribe`, for a handler that must not be called before `release()`. */
  async subscribeHeld(
    channel: ChannelRef,
    handler: (event: ChannelEvent<unknown>) => unknown,
    options?: SubscribeOptions,
  ): Promise<HeldSubscription> {
    let release = (): void => {};
    const heldUntil = new Promise<void>((resolve) => (release = resolve));
    const { stop } = await this.subscribeWith(channel, handler, { ...options, heldUntil });
    return { release, stop };
  }

  /** Sends a notification: on commit in the given or ambient transaction, otherwise at once. */
  async notify<C extends ChannelRef>(
    channel: C,
    payload?: ChannelInput<C>,
    options?: NotifyOptions,
    ...extra: []
  ): Promise<void> {
    refuseExtra(extra, 'notify', 'a channel, a payload and one object of options');
    if (this.closed) throw closedError();
    const checked = checkChannel(channel);
    const { manager } = parseOptions(options, NOTIFY_RULES, 'notify options');
    await this.publisher.publish(checked, payload, this.wiring.transactionOf(manager));
    this.totals.sent++;
  }

  /**
   * A cache of what `load` returns. A message drops the key that its payload names; an empty one or
   * a gap drops all. Nothing is cached while not listening.
   */
  cache<Value, Key extends CacheKey = string>(
    channel: ChannelRef,
    load: (key: Key) => Value | PromiseLike<Value>,
    options?: CacheOptions,
    ...extra: []
  ): NotifiedCache<Key, Value> {
    refuseExtra(extra, 'cache', 'a channel, a load function and one object of options');
    callback()(load, 'The load function');
    const checked = checkChannel(channel);
    if (isStored(checked)) {
      throw new PgQueueError(
        'INVALID_OPTION',
        `A cache needs a channel without keepFor, but "${checked.name}" is stored.`,
      );
    }
    const { subscriptions, context } = this;
    const { logger, readFromPrimary = (work) => work() } = this.wiring;
    const runLoad = <T>(work: () => T): T => context.runInAsyncScope(() => readFromPrimary(work));
    return createCache(checked, load, options, { subscriptions, logger, runLoad });
  }

  /** @internal Gives stored channels their tables. */
  useStore(store: MessageStore): void {
    this.stored = new StoredChannels(store, this.subscriptions, this.wiring.logger, this.totals);
  }

  /** @internal Plays another process that sends, with no check of the schema. */
  async emit(channel: ChannelRef, payload: unknown): Promise<void> {
    const checked = checkChannel(channel);
    const text = encodePayload(checked, payload);
    if (!isStored(checked)) {
      const keyed = joinKey(checked.key, text);
      return this.subscriptions.inject({ type: 'message', channel: checked.name, payload: keyed });
    }
    await this.stored!.caughtUp();
    await this.send(checked, text);
  }

  /** @internal Plays a gap, for one key or else for all of the channel's. */
  emitGap(channel: ChannelRef, reason: GapReason): void {
    const checked = checkChannel(channel);
    if (isStored(checked)) this.stored!.fakeGap(checked, reason);
    else this.subscriptions.inject(gap(checked.name, reason), checked.key);
  }

  /** @internal Lets subscribers go on without a gap after a test has emptied the store. */
  forgetStored(): void {
    this.stored?.rewind();
  }

  /** @internal Resolves when every handler has finished with the events so far. */
  async idle(): Promise<void> {
    await this.stored?.caughtUp();
    await this.subscriptions.idle();
  }

  /** @internal Completes what `listen` has returned. */
  endStreams(): void {
    this.streamsEnd.next();
  }

  /** @internal Ends all subscriptions, and waits for the calls that are running. They may `notify`. */
  endSubscriptions(): Promise<void> {
    this.stored?.close();
    this.subscriptions.close();
    return this.subscriptions.idle();
  }

  /** @internal Ends all subscriptions and sends what `notify` holds. The connection stays open. */
  async close(): Promise<void> {
    this.closed = true;
    void this.endSubscriptions();
    await this.publisher.passedOn();
    await Promise.all([this.sender.flush(), this.stored?.store.flush()]);
  }

  private checkToReceive(channel: ChannelRef, after?: string): CheckedChannel {
    const checked = checkChannel(channel);
    if (after !== undefined) requireStored(checked, 'The option after');
    if (isStored(checked)) checkEncoding(checked, this.wiring.charset);
    return checked;
  }

  private add(options: SubscriberOptions & Start): Added {
    if (isStored(options.channel)) return this.stored!.add(options);
    const { subscriptions } = this;
    return {
      stop: subscriptions.add(options),
      ready: () => subscriptions.ready(options.channel.name),
    };
  }

  private send(channel: CheckedChannel, text: string, within?: CallerTransaction): Promise<void> {
    if (isStored(channel)) return this.stored!.send(channel, text, within);
    return this.sender.send(channel.name, joinKey(channel.key, text), within);
  }
}
