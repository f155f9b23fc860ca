import { Injectable } from '@nestjs/common';
import { JobHandler, JobSubscription, QueueService, type Job } from 'nestjs-pg-queue';
import { boot } from './ours.js';
import type { Payload, Setup } from './side.js';
import { CONCURRENCY, SUBSCRIBERS, TOPIC, type TopicSide } from './topics.js';

export function openTopic(setup: Setup): TopicSide {
  return {
    async subscribe(handler) {
      const providers = SUBSCRIBERS.map((queue) => {
        @Injectable()
        class Subscriber {
          @JobHandler(queue, { concurrency: CONCURRENCY })
          @JobSubscription(TOPIC)
          handle(job: Job<Payload>): unknown {
            return handler(job.payload);
          }
        }
        return Subscriber;
      });
      await boot(setup, { providers });
    },

    async publisher() {
      const queue = (await boot(setup)).get(QueueService);
      return (payload) => queue.publish(TOPIC, payload);
    },
  };
}
