import type { Type } from '@nestjs/common';
import { type Job, JobSubscription, type QueueRef, type TopicRef } from 'nestjs-pg-queue';
import { handler } from '../support/nest-app.js';

/** A provider whose handler subscribes to the topics. By default its result is the topic and the payload. */
export function subscriber(
  queue: QueueRef,
  topics: TopicRef[],
  handle: (job: Job) => unknown = (job) => [job.topic, job.payload],
): Type {
  const provider = handler(queue, handle);
  for (const topic of topics) JobSubscription(topic)(provider.prototype, 'handle', {});
  return provider;
}
