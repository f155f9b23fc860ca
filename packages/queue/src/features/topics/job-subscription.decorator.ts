import { MethodMetadata, refuseExtra, type StandardSchemaV1 } from '@pg-queue/common';
import type { PayloadDecorator } from '../../model/payload-decorator.js';
import { schemaOf } from '../../model/queue-definition.js';
import { type TopicDefinition, topicPattern, type TopicRef } from './topic-definition.js';

export interface JobSubscriptionEntry {
  pattern: string;
  schema: StandardSchemaV1 | undefined;
}

export const JOB_SUBSCRIPTIONS = new MethodMetadata<JobSubscriptionEntry>('JobSubscription');

/**
 * Beside a `@JobHandler`, gives its queue a job for each event that is published to the topic. In a
 * pattern, `*` stands for one part of a name between dots, and `**` for any number of parts.
 */
export function JobSubscription<Payload = unknown>(
  topic: string | TopicDefinition<Payload, unknown>,
  ...extra: []
): PayloadDecorator<Payload>;
export function JobSubscription(topic: TopicRef, ...extra: []): MethodDecorator {
  refuseExtra(extra, '@JobSubscription', 'one topic, and may be repeated');
  const entry = { pattern: topicPattern(topic), schema: schemaOf(topic) };
  return (target, key) => JOB_SUBSCRIPTIONS.add(target, key, entry);
}
