import { ConflictException, Injectable, NotFoundException } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { QueueService } from 'nestjs-pg-queue';
import { MoreThanOrEqual, Repository, type EntityManager } from 'typeorm';
import { z } from 'zod';
import { FlagsService } from '../flags/flags.service.js';
import { ChargeOrder, PackOrder, ShipOrder } from '../fulfilment/fulfilment.queues.js';
import { OrderEmail } from '../mail/order-email.queue.js';
import { Product } from '../products/product.entity.js';
import { slug } from '../slug.js';
import { OrderUpdates } from './order-updates.js';
import { Order, type OrderStatus } from './order.entity.js';

const SHIPPING_CENTS = 500;

export const NewOrder = z.object({
  tenant: slug.default('main'),
  email: z.email(),
  sku: z.string().regex(/^\P{Cc}+$/u),
  quantity: z.int().min(1).max(100),
});
export type NewOrder = z.infer<typeof NewOrder>;

@Injectable()
export class OrdersService {
  constructor(
    @InjectRepository(Order) private readonly orders: Repository<Order>,
    private readonly queue: QueueService,
    private readonly updates: OrderUpdates,
    private readonly flags: FlagsService,
  ) {}

  /** The order, its jobs and its live update commit together, or none of them exists. */
  async place(input: NewOrder): Promise<Order> {
    const { sku, quantity } = input;
    const shipping = (await this.flags.isEnabled('free-shipping')) ? 0 : SHIPPING_CENTS;

    return this.orders.manager.transaction(async (manager) => {
      const product = await manager.findOneBy(Product, { sku });
      if (!product) throw new NotFoundException(`There is no product ${sku}`);

      const order = await manager.withRepository(this.orders).save({
        ...input,
        totalCents: product.priceCents * quantity + shipping,
        status: 'placed' as const,
      });
      const payload = { orderId: order.id };
      await this.queue.enqueue(OrderEmail, { ...payload, to: order.email }, { manager });
      await this.queue.enqueueFlow(
        {
          charge: { queue: ChargeOrder, payload },
          pack: { queue: PackOrder, payload },
          ship: { queue: ShipOrder, payload, after: ['charge', 'pack'] },
        },
        { manager },
      );
      await this.updates.publish({ id: order.id, status: order.status }, manager);

      // Last, so that a popular product's row stays locked as briefly as possible.
      const inStock = { sku, stock: MoreThanOrEqual(quantity) };
      const { affected } = await manager.decrement(Product, inStock, 'stock', quantity);
      if (!affected) throw new ConflictException(`Fewer than ${quantity} of ${sku} are in stock`);
      return order;
    });
  }

  async setStatus(id: number, status: OrderStatus, manager: EntityManager): Promise<void> {
    await manager.update(Order, id, { status });
    await this.updates.publish({ id, status }, manager);
  }

  get(id: number): Promise<Order> {
    return this.orders.findOneByOrFail({ id });
  }

  latest(): Promise<Order[]> {
    return this.orders.find({ order: { id: 'DESC' }, take: 20 });
  }
}
