import {
  MethodMetadata,
  parseOptions,
  PgQueueError,
  refuseExtra,
  standardSchema,
  type StandardSchemaV1,
  text,
} from '@pg-queue/common';
import type { PayloadDecorator } from '../../model/payload-decorator.js';
import {
  type AsJson,
  MAX_QUEUE_NAME_BYTES,
  type QueueDefinition,
  schemaOf,
} from '../../model/queue-definition.js';

/** A topic's name with its types. `PayloadOf` and `InputOf` read them, as they do a queue's. */
export interface TopicDefinition<Payload = unknown, Input = Payload> extends QueueDefinition<
  Payload,
  unknown,
  Input
> {
  readonly isTopic: true;
}

/** Wherever a topic is named, its name or its definition serves. */
export type TopicRef = string | TopicDefinition;

const checkText = text(MAX_QUEUE_NAME_BYTES, 'INVALID_NAME');

/** Defines a topic whose payloads a Standard Schema checks, at publish and before each subscriber. */
export function defineTopic<Schema extends StandardSchemaV1>(
  name: string,
  options: { schema: Schema },
): TopicDefinition<StandardSchemaV1.InferOutput<Schema>, StandardSchemaV1.InferInput<Schema>>;
/** Defines a topic by its payload's type alone. */
export function defineTopic<Payload = unknown>(
  name: string,
  options?: { schema?: undefined },
): TopicDefinition<AsJson<Payload>, Payload>;
/** Defines a topic by that type, with a schema that gives it. */
export function defineTopic<Payload = unknown>(
  name: string,
  options?: { schema?: StandardSchemaV1<Payload> },
): TopicDefinition<Payload>;
export function defineTopic(name: string, options?: object): TopicDefinition {
  return Object.freeze({
    name: topicName(name),
    isTopic: true,
    ...parseOptions(options, { schema: standardSchema }, 'defineTopic'),
  });
}

/** The checked name of one topic. */
export function topicName(topic: unknown): string {
  const name = nameOf(topic);
  if (!name.includes('*')) return name;
  const message = `A topic name cannot hold a *, but got "${name}". Only a subscription takes a pattern.`;
  throw new PgQueueError('INVALID_NAME', message);
}

/** The checked name of a topic, or a pattern of topics. */
export function topicPattern(topic: unknown): string {
  const pattern = nameOf(topic);
  if (pattern.split('.').every((part) => /^(\*\*?|[^*]*)$/.test(part))) return pattern;
  const message = `In the pattern "${pattern}", * and ** must stand alone between dots, as in "order.*".`;
  throw new PgQueueError('INVALID_NAME', message);
}

/**
 * What a pattern matches, as a regular expression for a topic's name followed by a dot. Postgres and
 * JavaScript read it alike. A plain name needs none.
 */
export function regexOf(pattern: string): string | null {
  if (!pattern.includes('*')) return null;
  const parts = pattern.split('.').map((part) => {
    if (part === '**') return '([^.]*\\.)*';
    return `${part === '*' ? '[^.]*' : part.replace(/[\\^$+?()[\]{}|]/g, '\\$&')}\\.`;
  });
  return `^${parts.join('')}$`;
}

function nameOf(topic: unknown): string {
  if (typeof topic !== 'object' || topic === null) return checkText(topic, 'A topic name');
  const name = checkText((topic as QueueDefinition).name, 'A topic name');
  if ('isTopic' in topic) return name;
  throw new PgQueueError('INVALID_NAME', `"${name}" is not a topic. Define it with defineTopic.`);
}

interface JobSubscriptionEntry {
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
