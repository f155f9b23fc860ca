import type { DatabaseFacts, Finding } from './database-report.js';

/** Findings about subscriptions that collect jobs which no process works. */
export function subscriptionFindings({ unservedSubscriptions }: DatabaseFacts): Finding[] {
  return unservedSubscriptions.map(({ queue, topic, backlog }) => ({
    check: 'subscription',
    // A service that has scaled to zero needs nothing until a job comes.
    level: backlog > 0 ? 'warning' : 'info',
    message: `The queue "${queue}" subscribes to "${topic}" and has no live process. Jobs waiting: ${backlog}.`,
    advice: 'Start its service. If that is gone for good, run "npx pg-queue unsubscribe".',
  }));
}
