import { Injectable } from '@nestjs/common';
import { MoreThanOrEqual, type EntityManager } from 'typeorm';
import { Changes } from '../live/changes.js';
import { Order } from '../orders/order.entity.js';
import { OrdersService } from '../orders/orders.service.js';
import { Product } from '../products/product.entity.js';

/** The writes of the fulfilment workflow. Each runs in the transaction that it is given. */
@Injectable()
export class FulfilmentSteps {
  constructor(
    private readonly orders: OrdersService,
    private readonly changes: Changes,
  ) {}

  /** False if other orders have taken the stock since this one was placed. */
  async reserve(order: Order, manager: EntityManager): Promise<boolean> {
    const inStock = { sku: order.sku, stock: MoreThanOrEqual(order.quantity) };
    const { affected } = await manager.decrement(Product, inStock, 'stock', order.quantity);
    await this.orders.setStatus(order, affected ? 'reserved' : 'cancelled', manager);
    await this.changes.announce({ part: 'products' }, manager);
    return Boolean(affected);
  }

  async release(order: Order, manager: EntityManager): Promise<void> {
    await manager.increment(Product, { sku: order.sku }, 'stock', order.quantity);
    await this.changes.announce({ part: 'products' }, manager);
    const wasNeverCharged = await manager.existsBy(Order, { id: order.id, status: 'reserved' });
    if (wasNeverCharged) await this.orders.setStatus(order, 'cancelled', manager);
  }

  async charge(order: Order, manager: EntityManager): Promise<number> {
    await this.orders.setStatus(order, 'paid', manager);
    return recordPayment(order.id, order.totalCents, manager);
  }

  async refund(order: Order, manager: EntityManager): Promise<void> {
    await this.orders.setStatus(order, 'refunded', manager);
    await recordPayment(order.id, -order.totalCents, manager);
  }

  async ship(
    order: Order,
    paymentId: number,
    parcels: number,
    manager: EntityManager,
  ): Promise<void> {
    await this.orders.setStatus(order, 'shipped', manager);
    await manager.query('INSERT INTO shipments VALUES ($1, $2, $3)', [
      order.id,
      paymentId,
      parcels,
    ]);
  }
}

async function recordPayment(
  orderId: number,
  cents: number,
  manager: EntityManager,
): Promise<number> {
  const [payment] = await manager.query<[{ id: number }]>(
    'INSERT INTO payments (order_id, amount_cents) VALUES ($1, $2) RETURNING id',
    [orderId, cents],
  );
  return payment.id;
}
