import { AsyncResource } from 'node:async_hooks';
import type { Observable } from 'rxjs';
import type { CallerTransaction, Charset, Executor, Logger } from '@pg-queue/common';
import {
  callback,
  describeFailure,
  integer,
  parseOptions,
  refuseExtra,
  unchecked,
} from '@pg-queue/common';
import type { CacheKey, CacheOptions, NotifiedCache } from './cache/notified-cache.js';
import { createCache } from './cache/notified-cache.js';
import type { ChannelEvent } from './channels/channel-event.js';
import type { ChannelInput, ChannelPayload, ChannelRef } from './channels/channel.js';
import { checkChannel } from './channels/channel.js';
import type { NotificationSource } from './connection/notification-source.js';
import { createCounters, type NotifierCounters } from './counters.js';
import { BatchSender, type NotificationSender } from './sending/batch-sender.js';
import { Publisher } from './sending/publisher.js';
import { GuardedObservable } from './subscriptions/guarded-observable.js';
import { HandlerFailures } from './subscriptions/handler-failures.js';
import { closedError, Subscriptions, type NotifierState } from './subscriptions/subscriptions.js';

/** Options of `Notifier.subscribe` and `@OnNotify`. */
export interface SubscribeOptions {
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

/** What the module gives a notifier. Without a database, a `sender` stands in for the pool. */
export type NotifierWiring = {
  connection: NotificationSource;
  logger: Logger;
  /** The transaction of a manager, or the ambient one, if any, for `undefined`. */
  transactionOf: (manager: unknown) => CallerTransaction | undefined;
  /** What the database's encoding can hold. Default: everything. */
  charset?: Charset;
  /** Runs a cache's load so that it reads from the primary, where there are replicas. */
  readFromPrimary?: <T>(load: () => T) => T;
} & ({ pool: Executor } | { sender: NotificationSender });

const SUBSCRIBE_RULES = { bufferSize: integer(1, 10_000_000) };
const NOTIFY_RULES = { manager: unchecked };

/** Throws `INVALID_OPTION` unless `options` suit `subscribe`. `subject` names them in the error. */
export function checkSubscribeOptions(options: unknown, subject: string): SubscribeOptions {
  return parseOptions(options, SUBSCRIBE_RULES, subject);
}

/** Sends and receives Postgres notifications. All channels share one connection. */
export class Notifier {
  private readonly context = new AsyncResource('PgQueueCacheLoad');
  private readonly totals = createCounters();
  private readonly subscriptions: Subscriptions;
  private readonly publisher: Publisher;
  private closed = false;

  /** The current state and each change. It completes after `closed`. */
  readonly state$: Observable<NotifierState>;

  /** @internal Inject the notifier instead of making one. */
  constructor(private readonly wiring: NotifierWiring) {
    this.subscriptions = new Subscriptions(wiring.connection, wiring.logger, this.totals);
    const sender = 'pool' in wiring ? new BatchSender(wiring.pool) : wiring.sender;
    this.publisher = new Publisher(sender, wiring.charset);
    const report = (error: unknown): void =>
      wiring.logger.error(describeFailure('An observer of state$ failed', error));
    this.state$ = new GuardedObservable(
      () => report,
      (observer) => this.subscriptions.state.subscribe(observer),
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
    ...extra: []
  ): Observable<ChannelEvent<ChannelPayload<C>>> {
    refuseExtra(extra, 'listen', 'only a channel');
    const checked = checkChannel(channel);
    const failures = new HandlerFailures(checked.name, this.wiring.logger, this.totals);
    let latest: ChannelEvent<unknown> | undefined;
    const reporter =
      (event = latest) =>
      (error: unknown) =>
        failures.report(error, event);
    return new GuardedObservable(reporter, (observer) => {
      const unsubscribe = this.subscriptions.add({
        channel: checked,
        handler: (event) => observer.next((latest = event) as ChannelEvent<ChannelPayload<C>>),
        onEnd: (error) => (error ? observer.error(error) : observer.complete()),
      });
      return () => void unsubscribe();
    });
  }

  /** Resolves once `LISTEN` is in force for a channel that has a subscriber. */
  async ready(channel: ChannelRef, ...extra: []): Promise<void> {
    refuseExtra(extra, 'ready', 'only a channel');
    await this.subscriptions.ready(checkChannel(channel).name);
  }

  /**
   * Calls `handler` with a channel's messages and gaps, one at a time, and resolves once listening.
   * A handler that throws is logged and stays subscribed.
   */
  async subscribe<C extends ChannelRef>(
    channel: C,
    handler: (event: ChannelEvent<ChannelPayload<C>>) => unknown,
    options?: SubscribeOptions,
    ...extra: []
  ): Promise<ChannelSubscription> {
    refuseExtra(extra, 'subscribe', 'a channel, a handler and one object of options');
    const checked = checkChannel(channel);
    const unsubscribe = this.subscriptions.add({
      ...checkSubscribeOptions(options, 'subscribe options'),
      channel: checked,
      handler: callback<(event: ChannelEvent<unknown>) => unknown>()(handler, 'The handler'),
      // Before it is listening the caller gets the error; afterwards the connection has logged it.
      onEnd: () => {},
    });
    await this.subscriptions.ready(checked.name);
    return { unsubscribe: () => void unsubscribe() };
  }

  /** @internal Like `subscribe`, for a handler that must not be called before `release()`. */
  async subscribeHeld(
    channel: ChannelRef,
    handler: (event: ChannelEvent<unknown>) => unknown,
    options?: SubscribeOptions,
  ): Promise<HeldSubscription> {
    const checked = checkChannel(channel);
    let release = (): void => {};
    const stop = this.subscriptions.add({
      ...options,
      channel: checked,
      handler,
      heldUntil: new Promise((resolve) => (release = resolve)),
      onEnd: () => {},
    });
    await this.subscriptions.ready(checked.name);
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
    const { subscriptions, context } = this;
    const { logger, readFromPrimary = (work) => work() } = this.wiring;
    const runLoad = <T>(work: () => T): T => context.runInAsyncScope(() => readFromPrimary(work));
    return createCache(checkChannel(channel), load, options, { subscriptions, logger, runLoad });
  }

  /** @internal Hands an event to this process's subscribers, as if it had arrived. */
  deliver(event: ChannelEvent): void {
    this.subscriptions.inject(event);
  }

  /** @internal Resolves when every handler has finished with the events so far. */
  idle(): Promise<void> {
    return this.subscriptions.idle();
  }

  /** @internal Ends all subscriptions, and waits for the calls that are running. They may `notify`. */
  endSubscriptions(): Promise<void> {
    this.subscriptions.close();
    return this.subscriptions.idle();
  }

  /** @internal Ends all subscriptions and sends what `notify` holds. The connection stays open. */
  async close(): Promise<void> {
    this.closed = true;
    this.subscriptions.close();
    await this.publisher.flush();
  }
}
