import { Injectable } from '@nestjs/common';
import { JobHandler, PermanentError, type Job } from 'nestjs-pg-queue';
import { Carrier } from '../carrier/carrier.js';
import { config } from '../config.js';
import { OrdersService } from '../orders/orders.service.js';
import { Fulfilment, PickedUp } from './fulfilment.queue.js';
import { FulfilmentSteps } from './fulfilment.steps.js';

@Injectable()
export class FulfilmentWorkflow {
  constructor(
    private readonly orders: OrdersService,
    private readonly steps: FulfilmentSteps,
    private readonly carrier: Carrier,
  ) {}

  /** Each step commits with the record that it is done, so no crash can repeat or lose one. */
  @JobHandler(Fulfilment)
  async run(job: Job<{ reference: string }>): Promise<void> {
    const order = await this.orders.get(job.payload.reference);

    const isReserved = await job.step('reserve', (manager) => this.steps.reserve(order, manager), {
      transaction: true,
      compensate: (isReserved, manager) => isReserved && this.steps.release(order, manager),
    });
    if (!isReserved) return;

    const paymentId = await job.step('charge', (manager) => this.steps.charge(order, manager), {
      transaction: true,
      compensate: (_, manager) => this.steps.refund(order, manager),
    });

    // The job holds no worker while it waits. A webhook that came early is kept for it.
    const webhook = await job.receive(PickedUp, { timeout: config.CARRIER_TIMEOUT_SECONDS * 1000 });
    // A timeout says only that no webhook arrived. The shop may have been down, so ask first.
    const pickup = webhook?.payload ?? (await job.step('track', () => this.carrier.track(order)));
    // When the job dies or is cancelled, the charge is refunded and then the stock is released.
    if (!pickup) throw new PermanentError(`The carrier did not pick up order ${order.id} in time`);

    const { parcels } = pickup;
    await job.completeWith((manager) => this.steps.ship(order, paymentId, parcels, manager));
  }
}
