import { Injectable } from '@nestjs/common';
import { JobHandler, JobSubscription, type Job } from 'nestjs-pg-queue';
import { FlagsService } from '../flags/flags.service.js';
import { orderTopic, type OrderEvent } from '../orders/order.topics.js';
import { postToSelf } from '../post-to-self.js';

const ITEMS_PER_PARCEL = 4;

/** Plays the carrier: it picks each paid order up, unless `carrier-strike` is on. */
@Injectable()
export class Carrier {
  constructor(private readonly flags: FlagsService) {}

  /** Its tracking service: what it has picked up of an order, if anything. */
  async track({ quantity }: { quantity: number }): Promise<{ parcels: number } | null> {
    if (await this.flags.isEnabled('carrier-strike')) return null;
    return { parcels: Math.ceil(quantity / ITEMS_PER_PARCEL) };
  }

  @JobHandler('carrier', { timeout: '10s' })
  @JobSubscription(orderTopic('paid'))
  async sendWebhook(job: Job<OrderEvent>): Promise<void> {
    await job.sleep('drive over', '1s');
    const pickup = await this.track(job.payload);
    if (!pickup) return;
    const { reference } = job.payload;
    await postToSelf('/pickups', { eventId: job.id, reference, ...pickup }, job.signal);
  }
}
