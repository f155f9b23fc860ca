import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import type { Observable } from 'rxjs';
import { OrderUpdates, type OrderUpdate } from './order-updates.js';

/** The same updates over a WebSocket. Nest unsubscribes when the socket closes. */
@WebSocketGateway({ path: '/orders/socket' })
export class OrdersGateway {
  constructor(private readonly updates: OrderUpdates) {}

  @SubscribeMessage('watch')
  watch(): Observable<OrderUpdate> {
    return this.updates.stream();
  }
}
