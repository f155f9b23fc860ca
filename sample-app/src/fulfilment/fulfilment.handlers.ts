import { Injectable } from '@nestjs/common';
import { JobHandler, QueueService, type Job } from 'nestjs-pg-queue';
import { OrdersService } from '../orders/orders.service.js';
import { Webhook } from '../webhooks/webhook.queue.js';
import {
  ChargeOrder,
  PackOrder,
  ShipOrder,
  type Charged,
  type OrderRef,
  type Packed,
} from './fulfilment.queues.js';

const ITEMS_PER_PARCEL = 4;

/** An order is charged and packed side by side, and shipped once both are done. */
@Injectable()
export class FulfilmentHandlers {
  constructor(
    private readonly orders: OrdersService,
    private readonly queue: QueueService,
  ) {}

  @JobHandler(ChargeOrder)
  async charge(job: Job<OrderRef>): Promise<Charged> {
    const order = await this.orders.get(job.payload.orderId);
    // The payment commits with the job's completion, so no crash can record it twice.
    return job.completeWith(async (manager) => {
      const [payment] = await manager.query<[{ id: number }]>(
        'INSERT INTO payments (order_id, amount_cents) VALUES ($1, $2) RETURNING id',
        [order.id, order.totalCents],
      );
      await this.orders.setStatus(order.id, 'paid', manager);
      return { paymentId: payment.id };
    });
  }

  @JobHandler(PackOrder)
  async pack(job: Job<OrderRef>): Promise<Packed> {
    const order = await this.orders.get(job.payload.orderId);
    return { parcels: Math.ceil(order.quantity / ITEMS_PER_PARCEL) };
  }

  @JobHandler(ShipOrder)
  async ship(job: Job<OrderRef>): Promise<void> {
    const { id, tenant } = await this.orders.get(job.payload.orderId);
    const { charge, pack } = await job.inputs<{ charge: Charged; pack: Packed }>();
    await job.completeWith(async (manager) => {
      const shipment = [id, charge.paymentId, pack.parcels];
      await manager.query('INSERT INTO shipments VALUES ($1, $2, $3)', shipment);
      await this.orders.setStatus(id, 'shipped', manager);
      const event = { event: 'order.shipped', orderId: id };
      await this.queue.enqueue(Webhook, event, { manager, group: tenant });
    });
  }
}
