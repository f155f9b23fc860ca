import { defineQueue } from 'nestjs-pg-queue';
import { z } from 'zod';

export const WebhookEvent = z.object({
  event: z.string().regex(/^[a-z.]{1,40}$/),
  orderId: z.int().optional(),
});
export type WebhookEvent = z.infer<typeof WebhookEvent>;

/** Enqueue with the tenant as the `group`. */
export const Webhook = defineQueue('webhook', { schema: WebhookEvent.pick({ orderId: true }) });
