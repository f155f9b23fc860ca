import type {
  Attributes,
  BatchObservableCallback,
  Counter,
  Histogram,
  Meter,
} from '@opentelemetry/api';
import {
  type Draft,
  type Enqueued,
  errorRecord,
  type FannedOut,
  type Outcome,
  QueueAdmin,
} from '@pg-queue/queue';
import { endedEvents } from '../events/queue-events.js';
import type { ModuleRuntime } from '../module/module-runtime.js';
import { Probe } from '../terminus/probe.js';
import { errorType, moduleAttributes, operationAttributes, queueAttributes } from './attributes.js';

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

const COUNTERS = [
  ['sent', 'pgqueue.notifications.sent', 'Notifications that notify() sent.'],
  ['received', 'pgqueue.notifications.received', 'Notifications that arrived, wake-ups included.'],
  ['dropped', 'pgqueue.notifications.dropped', 'Notifications that a full buffer dropped.'],
  ['invalid', 'pgqueue.notifications.invalid', 'Payloads that a subscriber could not read.'],
  ['handlerErrors', 'pgqueue.notifications.failed', 'Calls of a subscriber that threw.'],
  ['reconnects', 'pgqueue.listener.reconnects', 'Times that listening resumed after a loss.'],
] as const;

/** Reads the notifier's totals on each collection. Gives the function that stops that. */
export function observeNotifier(meter: Meter, { name, notifier }: ModuleRuntime): () => void {
  const counters = COUNTERS.map(([total, metric, description]) => ({
    total,
    counter: meter.createObservableCounter(metric, { description }),
  }));
  const listening = meter.createObservableGauge('pgqueue.listener.up', {
    description: '1 while notifications arrive, otherwise 0.',
  });
  const attributes = moduleAttributes(name);

  const observe: BatchObservableCallback = (result) => {
    const totals = notifier.counters;
    for (const { total, counter } of counters) result.observe(counter, totals[total], attributes);
    result.observe(listening, notifier.state === 'listening' ? 1 : 0, attributes);
  };
  const instruments = [listening, ...counters.map(({ counter }) => counter)];
  meter.addBatchObservableCallback(observe, instruments);
  return () => meter.removeBatchObservableCallback(observe, instruments);
}

const STATES = ['ready', 'scheduled', 'blocked', 'running', 'dead'] as const;
// A database that hangs must not cost a scrape its other metrics.
const TIMING = { cacheMs: 1000, patienceMs: 2000 };

/** Reads every queue's depth and lag on each collection. Gives the function that stops that. */
export function observeQueues(meter: Meter, { name, engine }: ModuleRuntime): () => void {
  const admin = engine.service(QueueAdmin);
  const depth = meter.createObservableGauge('pgqueue.queue.depth', {
    description: 'Jobs in a queue over all processes, by state.',
    unit: '{job}',
  });
  const lag = meter.createObservableGauge('pgqueue.queue.lag', {
    description: 'How long the oldest due job has waited.',
    unit: 's',
  });
  const current = meter.createObservableGauge('pgqueue.queue.stats.up', {
    description: '1 if depth and lag could be read from the database, otherwise 0.',
  });
  const probe = new Probe(() => admin.queues(), TIMING);
  // An emptied queue drops out of the stats, and an SDK may go on exporting its last value.
  const seen = new Set<string>();

  const observe: BatchObservableCallback = async (result) => {
    const all = await probe.read().catch(() => undefined);
    result.observe(current, all ? 1 : 0, moduleAttributes(name));
    if (!all) return;
    const byQueue = new Map(all.map((stats) => [stats.queue, stats]));
    for (const queue of byQueue.keys()) seen.add(queue);
    for (const queue of seen) {
      const stats = byQueue.get(queue);
      const attributes = queueAttributes(name, queue);
      result.observe(lag, (stats?.lagMs ?? 0) / 1000, attributes);
      for (const state of STATES) {
        result.observe(depth, stats?.[state] ?? 0, { ...attributes, 'pgqueue.state': state });
      }
    }
  };
  const gauges = [depth, lag, current];
  meter.addBatchObservableCallback(observe, gauges);
  return () => meter.removeBatchObservableCallback(observe, gauges);
}
