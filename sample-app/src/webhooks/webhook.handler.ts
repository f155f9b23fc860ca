import { Injectable } from '@nestjs/common';
import { JobHandler, type Job } from 'nestjs-pg-queue';
import { config } from '../config.js';
import { Webhook, type WebhookEvent } from './webhook.queue.js';

@Injectable()
export class WebhookHandler {
  // The limit is per tenant and holds over all pods. Tenants take turns, so none waits for another.
  @JobHandler(Webhook, { groupRateLimit: { max: 5, per: '1s' }, timeout: '10s' })
  async deliver(job: Job<WebhookEvent>): Promise<void> {
    // A real shop would look up the tenant's own URL. This one calls itself.
    const url = `http://127.0.0.1:${config.PORT}/webhooks/${job.group}/inbox/${job.idempotencyKey}`;
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(job.payload),
      redirect: 'error',
      signal: job.signal,
    });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`The receiver answered ${response.status}`);
  }
}
