import type { Attributes, Counter, Histogram, Meter } from '@opentelemetry/api';
import {
  type Draft,
  type Enqueued,
  errorRecord,
  type FannedOut,
  type Outcome,
} from '@pg-queue/queue';
import { endedEvents } from '../events/queue-events.js';
import { errorType, operationAttributes, queueAttributes } from './attributes.js';

// The SDK's own buckets are meant for milliseconds. Jobs take from one of those to an hour.
const SECONDS = {
  unit: 's',
  advice: {
    explicitBucketBoundaries: [
      0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600,
    ],
  },
};

/** Counts and times what this process enqueues and runs. */
export class JobMetrics {
  private readonly sent: Counter;
  private readonly attempts: Counter;
  private readonly duration: Histogram;
  private readonly wait: Histogram;

  constructor(
    meter: Meter,
    private readonly module: string,
  ) {
    this.sent = meter.createCounter('messaging.client.sent.messages', {
      description: 'Jobs that this process tried to enqueue, without duplicates.',
      unit: '{message}',
    });
    this.attempts = meter.createCounter('pgqueue.attempts', {
      description: 'Attempts that ended, by outcome.',
      unit: '{attempt}',
    });
    this.duration = meter.createHistogram('messaging.process.duration', {
      description: 'How long handlers ran.',
      ...SECONDS,
    });
    this.wait = meter.createHistogram('pgqueue.wait.duration', {
      description: 'How long jobs had been due when a process took them.',
      ...SECONDS,
    });
  }

  enqueued(drafts: readonly Draft[], results: readonly (Enqueued | FannedOut)[]): void {
    const jobs = results.flatMap((result, index) =>
      Array.isArray(result) ? result : { queue: drafts[index]!.queue, duplicate: result.duplicate },
    );
    this.countSent(jobs.filter(({ duplicate }) => !duplicate));
  }

  notEnqueued(drafts: readonly Draft[], thrown: unknown): void {
    this.countSent(drafts, { 'error.type': errorType(errorRecord(thrown)) });
  }

  ended(outcomes: readonly Outcome[]): void {
    for (const { type, queue, kind, runMs, waitMs, error } of endedEvents(outcomes)) {
      const ofQueue = queueAttributes(this.module, queue);
      const ofRun = operationAttributes('process', this.module, queue);
      if (kind !== undefined) ofQueue['pgqueue.kind'] = ofRun['pgqueue.kind'] = kind;
      if (error) ofRun['error.type'] = errorType(error);
      this.attempts.add(1, { ...ofQueue, 'pgqueue.outcome': type });
      this.duration.record(runMs / 1000, ofRun);
      this.wait.record(waitMs / 1000, ofQueue);
    }
  }

  private countSent(jobs: readonly { queue: string }[], failure?: Attributes): void {
    const counts = new Map<string, number>();
    for (const { queue } of jobs) counts.set(queue, (counts.get(queue) ?? 0) + 1);
    for (const [queue, count] of counts) {
      this.sent.add(count, { ...operationAttributes('send', this.module, queue), ...failure });
    }
  }
}
