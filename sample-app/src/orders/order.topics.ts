import { defineTopic, type TopicDefinition } from 'nestjs-pg-queue';
import type { OrderStatus } from './order.entity.js';

export interface OrderEvent {
  orderId: number;
  reference: string;
  email: string;
  quantity: number;
}

/** Published whenever an order reaches the status, with its tenant as the `group`. */
export function orderTopic(status: OrderStatus): TopicDefinition<OrderEvent> {
  return defineTopic<OrderEvent>(`order.${status}`);
}
