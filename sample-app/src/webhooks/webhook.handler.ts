import { Injectable } from '@nestjs/common';
import { JobHandler, JobSubscription, type Job } from 'nestjs-pg-queue';
import { orderTopic } from '../orders/order.topics.js';
import { postToSelf } from '../post-to-self.js';
import { Webhook } from './webhook.queue.js';

@Injectable()
export class WebhookHandler {
  // The limit is per tenant and holds over all pods. Tenants take turns, so none waits for another.
  @JobHandler(Webhook, { groupRateLimit: { max: 5, per: '1s' }, timeout: '10s' })
  @JobSubscription(orderTopic('shipped'))
  @JobSubscription(orderTopic('refunded'))
  async deliver(job: Job<{ orderId?: number }>): Promise<void> {
    const body = { event: job.topic ?? 'ping', orderId: job.payload.orderId };
    // A real shop would look up the tenant's own URL.
    await postToSelf(`/webhooks/${job.group}/inbox/${job.idempotencyKey}`, body, job.signal);
  }
}
