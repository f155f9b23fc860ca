import { Body, Controller, Get, Post, Sse, type MessageEvent } from '@nestjs/common';
import type { Observable } from 'rxjs';
import { EventStreams } from '../streams/event-streams.js';
import { OrderUpdates } from './order-updates.js';
import type { Order } from './order.entity.js';
import { NewOrder, OrdersService } from './orders.service.js';

@Controller('orders')
export class OrdersController {
  constructor(
    private readonly orders: OrdersService,
    private readonly updates: OrderUpdates,
    private readonly streams: EventStreams,
  ) {}

  @Post()
  place(@Body({ schema: NewOrder }) order: NewOrder): Promise<Order> {
    return this.orders.place(order);
  }

  @Get()
  latest(): Promise<Order[]> {
    return this.orders.latest();
  }

  @Sse('updates')
  watch(): Observable<MessageEvent> {
    return this.streams.of(this.updates.stream());
  }
}
