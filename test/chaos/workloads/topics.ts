import { JobSubscription } from 'nestjs-pg-queue';
import { groupBy } from '../ledger/history.js';
import { briefWork, type Workload } from './workload.js';

const TOPIC = 'chaos.event';
const SUBSCRIBERS = ['topic-name', 'topic-pattern'];

export const byName: Workload = {
  queue: 'topic-name',
  decorator: JobSubscription(TOPIC),
  produce: (producer) =>
    Promise.all(
      [1, 1, 1, 4].map((count) =>
        producer.offer({
          queue: 'topic-name',
          count,
          plan: briefWork(producer.random),
          async send(payloads, manager) {
            const { queue } = producer.app;
            if (count === 1) return queue.publish(TOPIC, payloads[0], { manager });
            const events = payloads.map((payload) => ({ payload }));
            return (await queue.publishMany(TOPIC, events, { manager })).flat();
          },
        }),
      ),
    ),
  invariants: {
    'each subscriber gets each committed event once, and no rolled-back one': (history, expect) => {
      const jobs = SUBSCRIBERS.flatMap((queue) => history.jobsOf(queue));
      const byCall = new Map(groupBy(jobs, (job) => job.call).map((its) => [its[0]!.call, its]));
      for (const call of history.calls.values()) {
        if (call.queue !== 'topic-name') continue;
        const made = byCall.get(call) ?? [];
        const distinct = new Set(made.map((job) => `${job.queue} ${job.payload.index}`)).size;
        const isWhole = made.length === distinct && distinct === call.count * SUBSCRIBERS.length;
        const allRan = made.every((job) => job.state === 'completed');
        expect(
          made.length === 0
            ? call.outcome !== 'committed'
            : call.outcome !== 'absent' && isWhole && allRan,
          call,
        );
      }
    },
  },
};

export const byPattern: Workload = {
  queue: 'topic-pattern',
  decorator: JobSubscription('chaos.*'),
};
