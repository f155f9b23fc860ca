import type { BatchObservableCallback, Meter } from '@opentelemetry/api';
import type { ModuleRuntime } from '../module/module-runtime.js';
import { moduleAttributes } from './attributes.js';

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
