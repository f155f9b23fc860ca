export type { CacheOptions, NotifiedCache } from './cache/notified-cache.js';
export { notifyTrigger } from './cache/notify-trigger.js';
export type { NotifyTriggerOptions, NotifyTriggerSql } from './cache/notify-trigger.js';
export { payloads } from './channels/channel-event.js';
export type {
  ChannelEvent,
  ChannelGap,
  ChannelMessage,
  GapReason,
} from './channels/channel-event.js';
export { checkChannel, defineChannel, defineEncodedChannel } from './channels/channel.js';
export type {
  Channel,
  ChannelInput,
  ChannelPayload,
  ChannelRef,
  CheckedChannel,
  EventOf,
  StoredChannel,
} from './channels/channel.js';
export { MAX_NOTIFICATION_BYTES } from './channels/payload.js';
export { serverSentEvents, type ServerSentEvent } from './server-sent-events.js';
export type { ListenerConfig } from './connection/listener-config.js';
export { ListenerConnection } from './connection/listener-connection.js';
export type { ListenerConnectionOptions } from './connection/listener-connection.js';
export type { NotifierCounters } from './counters.js';
export { checkSubscribeOptions, Notifier } from './notifier.js';
export type {
  ChannelSubscription,
  HeldSubscription,
  ListenOptions,
  NotifyOptions,
  SubscribeOptions,
} from './notifier.js';
export { FIRST_ID, idBeforeTime, MAX_SEGMENT_MESSAGES, timeOf, toId } from './stored/message-id.js';
export type { MessageStore, Page } from './stored/message-store.js';
export { guarded } from './subscriptions/guarded-observable.js';
export type { NotifierState } from './subscriptions/subscriptions.js';
