import type { BatchObservableCallback, Meter } from '@opentelemetry/api';
import { QueueAdmin } from '@pg-queue/queue';
import type { ModuleRuntime } from '../module/module-runtime.js';
import { Probe } from '../terminus/probe.js';
import { moduleAttributes, queueAttributes } from './attributes.js';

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
