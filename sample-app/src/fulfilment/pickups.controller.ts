import { Body, Controller, HttpCode, Post } from '@nestjs/common';
import { QueueService } from 'nestjs-pg-queue';
import { z } from 'zod';
import { slug } from '../slug.js';
import { Fulfilment, PickedUp } from './fulfilment.queue.js';

const Pickup = z.object({ eventId: slug, reference: slug, parcels: z.int().min(1).max(100) });

/** The carrier's webhook. A real shop would check its signature. */
@Controller('pickups')
export class PickupsController {
  constructor(private readonly queue: QueueService) {}

  /** A webhook that comes twice, or after the order's refund, changes nothing. */
  @Post()
  @HttpCode(200)
  async receive(
    @Body({ schema: Pickup }) { eventId, reference, parcels }: z.infer<typeof Pickup>,
  ): Promise<{ accepted: boolean }> {
    const job = { queue: Fulfilment, key: reference };
    return { accepted: await this.queue.sendTo(job, PickedUp, { parcels }, { unique: eventId }) };
  }
}
