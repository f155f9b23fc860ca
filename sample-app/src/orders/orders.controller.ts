import { Body, Controller, Get, Post } from '@nestjs/common';
import type { Order } from './order.entity.js';
import { NewOrder, OrdersService } from './orders.service.js';

@Controller('orders')
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  @Post()
  place(@Body({ schema: NewOrder }) order: NewOrder): Promise<Order> {
    return this.orders.place(order);
  }

  @Get()
  latest(): Promise<Order[]> {
    return this.orders.latest();
  }

  @Get('shipping')
  async shipping(): Promise<{ cents: number }> {
    return { cents: await this.orders.shippingCents() };
  }
}
