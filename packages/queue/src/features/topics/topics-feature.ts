import { PgQueueError, refuseExtra } from '@pg-queue/common';
import type { SendDrafts } from '../../enqueue/enqueuer.js';
import { checkSchemas, SINGLE_RULES } from '../../enqueue/job-drafter.js';
import type { Enqueued, FannedOut } from '../../enqueue/job-sender.js';
import type { AppMethods } from '../../model/app-methods.js';
import type { BulkJob, JobOptions } from '../../model/enqueue-options.js';
import type { JobId } from '../../model/job.js';
import { type InputOf, type QueueDefinition, schemaOf } from '../../model/queue-definition.js';
import type { Core, Discovered, Feature, FeatureFacts, Finding } from '../../run/feature.js';
import { storeSubscriptions } from './calls.js';
import { EventSender } from './event-sender.js';
import type { StoredSubscription, TopicSubscription } from './subscription.js';
import { JOB_SUBSCRIPTIONS, regexOf, topicName, type TopicRef } from './topic-definition.js';

declare module '../../run/feature.js' {
  interface FeatureQueue<Via> extends Pick<TopicsFeature<Via>, 'publish' | 'publishMany'> {}
  interface FeatureFacts {
    /** The subscriptions of queues for which no live process has a handler. Empty while `tables` is null. */
    unservedSubscriptions: Pick<TopicSubscription, 'queue' | 'topic' | 'backlog'>[];
  }
  interface FeatureChecks {
    subscription: true;
  }
}

/** One subscriber's job, of those that a publish gives back. */
export interface PublishedJob extends Enqueued {
  id: JobId;
  queue: string;
}

/** Events, each of which becomes a job in every queue that subscribes to its topic. */
export class TopicsFeature<Via extends { manager?: unknown }> implements Feature {
  static readonly queueMethods = ['publish', 'publishMany'];
  /** A test sets this, since its app may publish without ever having been initialized. */
  beforePublish?: () => Promise<void>;
  private readonly send: SendDrafts<FannedOut>;

  constructor(private readonly core: Core) {
    this.send = core.enqueuer.sendingWith(new EventSender(core.database, core.wakeUps));
  }

  /** Subscriptions that collect jobs which no process works. */
  static findings({ unservedSubscriptions }: FeatureFacts): Finding[] {
    return unservedSubscriptions.map(({ queue, topic, backlog }) => ({
      check: 'subscription',
      // A service that has scaled to zero needs nothing until a job comes.
      level: backlog > 0 ? 'warning' : 'info',
      message: `The queue "${queue}" subscribes to "${topic}" and has no live process. Jobs waiting: ${backlog}.`,
      advice: `Start its service. If that is gone for good, run: npx pg-queue unsubscribe ${quoted(queue)} ${quoted(topic)}`,
    }));
  }

  /** Stores the app's subscriptions ahead of its lease, so that they get what its own boot hooks publish. */
  async subscribe(methods: AppMethods): Promise<void> {
    const subscriptions = findSubscriptions(methods);
    if (subscriptions.length > 0)
      await this.core.database.call(storeSubscriptions, { subscriptions });
  }

  discover(methods: AppMethods): Promise<Discovered> {
    const declarations = findSubscriptions(methods).map((definition) => ({
      kind: 'subscription',
      name: JSON.stringify([definition.queue, definition.pattern]),
      definition,
    }));
    return Promise.resolve({ declarations });
  }

  /** Enqueues a job in each queue that subscribes to the topic, all or none. With no subscriber it gives `[]`. */
  async publish<Topic extends TopicRef>(
    topic: Topic,
    payload: InputOf<Topic>,
    options?: JobOptions & Via,
    ...extra: []
  ): Promise<PublishedJob[]> {
    refuseExtra(extra, 'publish', 'a topic, a payload and options');
    const { enqueuer } = this.core;
    const draft = enqueuer.drafter.one(asQueue(topic), payload, options, SINGLE_RULES, 'publish');
    const transaction = enqueuer.transactionFor({ manager: options?.manager }, 'publish');
    if (draft.schema) await checkSchemas([draft]);
    if (this.beforePublish) await this.beforePublish();
    return (await this.send([draft], transaction))[0] as FannedOut;
  }

  /** Publishes all of the events or none, in one statement. Each one's jobs are in the same order. */
  async publishMany<Topic extends TopicRef>(
    topic: Topic,
    events: readonly BulkJob<InputOf<Topic>>[],
    options?: Via,
    ...extra: []
  ): Promise<PublishedJob[][]> {
    refuseExtra(extra, 'publishMany', 'a topic, events and options');
    const { enqueuer } = this.core;
    const drafts = enqueuer.drafter.many(asQueue(topic), events, 'publishMany');
    const transaction = enqueuer.transactionFor(options, 'publishMany');
    if (drafts.length === 0) return [];
    await checkSchemas(drafts, (index) => `publishMany, job at index ${index}`);
    await this.beforePublish?.();
    return this.send(drafts, transaction);
  }
}

/** An event is checked as a job is, with its topic in place of a queue. */
function asQueue(topic: TopicRef): QueueDefinition {
  return { name: topicName(topic), schema: schemaOf(topic) };
}

function findSubscriptions(methods: AppMethods): StoredSubscription[] {
  return methods.besideHandler(JOB_SUBSCRIPTIONS).map(({ entry: { pattern }, queue, label }) => {
    if (queue.kindName === undefined)
      return { queue: queue.name, pattern, regex: regexOf(pattern) };
    const message = `@JobSubscription on ${label} needs a handler without a kind, since an event's job has none.`;
    throw new PgQueueError('INVALID_OPTION', message);
  });
}

/** One word for a shell, which would otherwise expand a pattern's `*`. */
function quoted(name: string): string {
  return `'${name.replaceAll("'", "'\\''")}'`;
}
