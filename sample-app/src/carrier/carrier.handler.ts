import { Injectable } from '@nestjs/common';
import { JobHandler, JobSubscription, type Job } from 'nestjs-pg-queue';
import { FlagsService } from '../flags/flags.service.js';
import { orderTopic, type OrderEvent } from '../orders/order.topics.js';
import { postToSelf } from '../post-to-self.js';

const ITEMS_PER_PARCEL = 4;

/** Plays the carrier: it reports each paid order as picked up, unless `carrier-strike` is on. */
@Injectable()
export class CarrierHandler {
  constructor(private readonly flags: FlagsService) {}

  @JobHandler('carrier', { timeout: '10s' })
  @JobSubscription(orderTopic('paid'))
  async pickUp(job: Job<OrderEvent>): Promise<void> {
    if (await this.flags.isEnabled('carrier-strike')) return;
    await job.sleep('drive over', '1s');
    const { reference, quantity } = job.payload;
    const parcels = Math.ceil(quantity / ITEMS_PER_PARCEL);
    await postToSelf('/pickups', { eventId: job.id, reference, parcels }, job.signal);
  }
}
