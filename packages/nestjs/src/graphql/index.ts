import { Logger } from '@nestjs/common';
import { PubSubEngine } from 'graphql-subscriptions';
import {
  callback,
  type Duration,
  encodeRichJson,
  invalidOption,
  parseOptions,
  PgQueueError,
  reviveRichJson,
  unchecked,
} from '@pg-queue/common';
import {
  type ChannelSubscription,
  defineChannel,
  MAX_NOTIFICATION_BYTES,
  type EventOf,
  type GapReason,
  type Notifier,
  type NotifyOptions,
  type StoredChannel,
} from '@pg-queue/notifier';
import { type Sink, TriggerIterator } from './trigger-iterator.js';

/** Options of `PgPubSub`. */
export interface PgPubSubOptions {
  /** The stored channel whose keys are the triggers. Default `'graphql'`. */
  channel?: string;
  /** How far a subscriber may fall behind before it gets a gap. Default 5 minutes. */
  keepFor?: Duration;
}

const LIMITS = { subject: 'The payload of publish', maxBytes: MAX_NOTIFICATION_BYTES };
const RULES = { channel: unchecked, keepFor: unchecked };
const SUBSCRIBE_RULES = { onGap: callback<(error: PgQueueError) => unknown>() };

/** A `PubSubEngine` for GraphQL subscriptions across processes. `Events` maps triggers to payloads. */
export class PgPubSub<Events extends object = Record<string, unknown>> extends PubSubEngine {
  private readonly logger = new Logger('PgQueue');
  private readonly channel: StoredChannel;
  private readonly subscriptions = new Map<number, ChannelSubscription>();
  private readonly iterators = new Set<Sink<unknown>>();
  private lastId = 0;

  constructor(
    private readonly notifier: Notifier,
    options?: PgPubSubOptions,
  ) {
    super();
    if (typeof notifier?.lastId !== 'function') {
      throw invalidOption("PgPubSub's first argument", 'the injected Notifier', notifier);
    }
    const parsed = parseOptions(options, RULES, 'PgPubSub options') as PgPubSubOptions;
    this.channel = defineChannel(parsed.channel ?? 'graphql', { keepFor: parsed.keepFor ?? '5m' });
    notifier.state$.subscribe({ complete: () => this.iterators.forEach((sink) => sink.end()) });
  }

  /** Sends on commit in the given or ambient transaction, and otherwise at once. */
  async publish<Trigger extends keyof Events & string>(
    trigger: Trigger,
    payload: Events[Trigger],
    options?: NotifyOptions,
  ): Promise<void> {
    const message: unknown = JSON.parse(encodeRichJson([payload], LIMITS));
    await this.notifier.notify(this.channel.for(trigger), message, options);
  }

  /** It gets all that is published from this call on. A gap goes to `onGap`, or else to the log. */
  async subscribe<Trigger extends keyof Events & string>(
    trigger: Trigger,
    onMessage: (payload: Events[Trigger]) => unknown,
    options?: { onGap?: (error: PgQueueError) => unknown },
  ): Promise<number> {
    const log = (error: PgQueueError): void => this.logger.error(error.message);
    const { onGap = log } = parseOptions(options, SUBSCRIBE_RULES, 'subscribe options');
    callback()(onMessage, 'onMessage');
    const subscription = await this.follow(
      trigger,
      (payload: Events[Trigger]) => onMessage(payload),
      onGap,
    );
    this.subscriptions.set(++this.lastId, subscription);
    return this.lastId;
  }

  /** Ends the subscription with the id that `subscribe` gave. */
  unsubscribe(id: number): void {
    this.subscriptions.get(id)?.unsubscribe();
    this.subscriptions.delete(id);
  }

  /** At a gap it throws `MESSAGES_MISSED`, which ends the client's subscription with an error. */
  override asyncIterableIterator<Payload>(
    triggers: string | readonly string[],
  ): ReturnType<typeof PubSubEngine.prototype.asyncIterableIterator<Payload>> {
    const names = Array.isArray(triggers) ? (triggers as string[]) : [triggers as string];
    const iterator = new TriggerIterator<Payload>((sink, signal) => {
      const subscriptions: ChannelSubscription[] = [];
      this.iterators.add(sink);
      signal.addEventListener('abort', () => {
        this.iterators.delete(sink);
        for (const subscription of subscriptions) subscription.unsubscribe();
      });
      const follow = async (name: string): Promise<void> => {
        const subscription = await this.follow(name, sink.push.bind(sink), (error) =>
          sink.end(error),
        );
        if (signal.aborted) subscription.unsubscribe();
        else subscriptions.push(subscription);
      };
      return Promise.all([...new Set(names)].map(follow));
    });
    // The declared type is a class with private members, which only its own library can make.
    return iterator as never;
  }

  private async follow<Payload>(
    trigger: string,
    onMessage: (payload: Payload, id: string) => unknown,
    onGap: (error: PgQueueError) => unknown,
  ): Promise<ChannelSubscription> {
    const receive = (event: EventOf<typeof this.channel>): unknown => {
      if (event.type === 'gap') return onGap(missed(event.reason));
      // Format 2 listed the places of a payload's dates after it.
      const [payload, places] = reviveRichJson(event.payload) as [Payload, unknown?];
      return places ? onGap(missed('invalid')) : onMessage(payload, event.id);
    };
    return this.notifier.subscribeWith(this.channel.for(trigger), receive, { isFromNow: true });
  }
}

function missed(reason: GapReason): PgQueueError {
  return new PgQueueError(
    'MESSAGES_MISSED',
    `A subscription has missed events (${reason}). Load the current state, and subscribe again.`,
  );
}
