import { ConflictException, Injectable, NotFoundException } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { QueueService } from 'nestjs-pg-queue';
import { randomUUID } from 'node:crypto';
import { Repository, type EntityManager } from 'typeorm';
import { z } from 'zod';
import { FlagsService } from '../flags/flags.service.js';
import { Fulfilment } from '../fulfilment/fulfilment.queue.js';
import { Changes } from '../live/changes.js';
import { Product, Sku } from '../products/product.entity.js';
import { slug } from '../slug.js';
import { Order, type OrderStatus } from './order.entity.js';
import { orderTopic } from './order.topics.js';

const SHIPPING_CENTS = 500;

export const NewOrder = z.object({
  /** Chosen by the buyer's page. A request that is sent again has the same one. */
  reference: slug.default(() => randomUUID()),
  tenant: slug.default('main'),
  email: z.email(),
  sku: Sku,
  quantity: z.int().min(1).max(100),
  /** The total that the buyer saw. */
  expectedCents: z.int().optional(),
});
export type NewOrder = z.infer<typeof NewOrder>;

@Injectable()
export class OrdersService {
  constructor(
    @InjectRepository(Order) private readonly orders: Repository<Order>,
    private readonly queue: QueueService,
    private readonly changes: Changes,
    private readonly flags: FlagsService,
  ) {}

  /** The order, its jobs and its live update commit together, or none of them exists. */
  async place({ expectedCents, ...input }: NewOrder): Promise<Order> {
    const { reference, sku, quantity } = input;
    const shippingCents = await this.shippingCents();

    return this.orders.manager.transaction(async (manager) => {
      // A second request with this key waits here until the first has committed or rolled back.
      const options = { unique: { key: reference, for: '1d' }, manager } as const;
      const { duplicate } = await this.queue.enqueue(Fulfilment, { reference }, options);
      if (duplicate && (await manager.existsBy(Order, input))) {
        return manager.findOneByOrFail(Order, { reference });
      }
      if (await manager.existsBy(Order, { reference })) {
        throw new ConflictException(`An earlier order has the reference ${reference}`);
      }

      const product = await manager.findOneBy(Product, { sku });
      if (!product) throw new NotFoundException(`There is no product ${sku}`);
      if (product.stock < quantity) {
        throw new ConflictException(`Fewer than ${quantity} of ${sku} are in stock`);
      }
      const totalCents = product.priceCents * quantity + shippingCents;
      if (totalCents !== (expectedCents ?? totalCents)) {
        throw new ConflictException(`The total has changed to $${(totalCents / 100).toFixed(2)}`);
      }

      const order = await manager
        .withRepository(this.orders)
        .save({ ...input, shippingCents, totalCents, status: 'placed' as const });
      await this.publish(order, manager);
      return order;
    });
  }

  async setStatus(order: Order, status: OrderStatus, manager: EntityManager): Promise<void> {
    await manager.update(Order, order.id, { status });
    await this.publish({ ...order, status }, manager);
  }

  async shippingCents(): Promise<number> {
    return (await this.flags.isEnabled('free-shipping')) ? 0 : SHIPPING_CENTS;
  }

  get(reference: string): Promise<Order> {
    return this.orders.findOneByOrFail({ reference });
  }

  latest(): Promise<Order[]> {
    return this.orders.find({ order: { id: 'DESC' }, take: 20 });
  }

  /** The topic gives each subscriber a job, and the channel tells every open page. */
  private async publish(order: Order, manager: EntityManager): Promise<void> {
    const { id, status, tenant, reference, email, quantity } = order;
    const event = { orderId: id, reference, email, quantity };
    await this.queue.publish(orderTopic(status), event, { group: tenant, manager });
    await this.changes.announce({ part: 'orders', id, status }, manager);
  }
}
