import type { EnqueueJsonb, EnqueueReply } from '../../enqueue/calls.js';
import { sqlFunction } from '../../store/calls/sql-function.js';
import type { StoredSubscription, TopicSubscription } from './subscription.js';

/** The reply of one enqueue, with each of its jobs' queue and event. Events count from 1. */
export interface PublishedPart {
  events: number[];
  queues: string[];
  enqueued: EnqueueReply;
}

export const publishMany = sqlFunction('publish_many').typed<PublishedPart[], EnqueueJsonb>();

/** The same, or null if an open transaction holds one of the keys. */
export const publishKeyed = sqlFunction('publish_keyed').typed<
  PublishedPart[] | null,
  EnqueueJsonb
>();

export const storeSubscriptions = sqlFunction('store_subscriptions').typed<
  void,
  { subscriptions: StoredSubscription[] }
>();

export const listSubscriptions = sqlFunction('list_subscriptions', {
  outlastsRoleTimeout: true,
}).typed<TopicSubscription[]>();

/** Replies with whether there was one, or null if a live process declares it. */
export const removeSubscription = sqlFunction('remove_subscription').typed<boolean | null>();
