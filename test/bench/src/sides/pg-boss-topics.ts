import { PgBoss } from 'pg-boss';
import { inLoops } from '../measure.js';
import type { Payload, Setup } from './side.js';
import { CONCURRENCY, SUBSCRIBERS, TOPIC, type TopicSide } from './topics.js';

/** Its workers are tuned as in the other rows. */
export function openTopic({ url }: Setup): TopicSide {
  function start(): Promise<PgBoss> {
    const boss = new PgBoss({ connectionString: url, useListenNotify: true, schedule: false });
    boss.on('error', console.error);
    return boss.start();
  }

  return {
    async subscribe(handler) {
      const boss = await start();
      for (const queue of SUBSCRIBERS) {
        // Its publishes send no notifications, which spares each a server-wide lock.
        await boss.createQueue(queue);
        await boss.subscribe(TOPIC, queue);
        await boss.work<Payload>(
          queue,
          { batchSize: 2000, burstWhenBatchFull: true, pollingIntervalSeconds: 0.5 },
          (jobs) => inLoops(CONCURRENCY, jobs.length, (index) => handler(jobs[index]!.data)),
        );
      }
    },

    async publisher() {
      const boss = await start();
      return (payload) => boss.publish(TOPIC, payload);
    },
  };
}
