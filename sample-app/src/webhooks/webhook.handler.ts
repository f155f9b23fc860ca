import { Injectable } from '@nestjs/common';
import { defineQueue, type Job, JobHandler, JobSubscription } from 'nestjs-pg-queue';
import { z } from 'zod';
import { orderTopic } from '../orders/order.topics.js';
import { postToSelf } from '../post-to-self.js';

export const WebhookEvent = z.object({
  event: z.string().regex(/^[a-z.]{1,40}$/),
  orderId: z.int().optional(),
});
export type WebhookEvent = z.infer<typeof WebhookEvent>;

/** Enqueue with the tenant as the `group`. */
export const Webhook = defineQueue('webhook', { schema: WebhookEvent.pick({ orderId: true }) });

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
