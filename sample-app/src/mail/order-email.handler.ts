import { Injectable } from '@nestjs/common';
import { JobHandler, JobSubscription, OnJobDead, type Job } from 'nestjs-pg-queue';
import { Changes } from '../live/changes.js';
import { orderTopic, type OrderEvent } from '../orders/order.topics.js';
import { Mailer } from './mailer.js';

export const ORDER_EMAIL = 'order-email';

@Injectable()
export class OrderEmailHandler {
  constructor(
    private readonly mailer: Mailer,
    private readonly changes: Changes,
  ) {}

  // Few, quick retries, so that you can watch a job die. The defaults keep trying for hours.
  @JobHandler(ORDER_EMAIL, { maxAttempts: 3, backoff: { type: 'exponential', delay: '250ms' } })
  @JobSubscription(orderTopic('placed'))
  @JobSubscription(orderTopic('cancelled'))
  @JobSubscription(orderTopic('refunded'))
  async send(job: Job<OrderEvent>): Promise<void> {
    const { orderId, email } = job.payload;
    const subject = `Order ${orderId} was ${job.topic?.replace('order.', '')}`;
    // A job can run twice after a crash. Its key lets the provider drop the repeat.
    await this.mailer.send({ key: job.idempotencyKey, to: email, subject });
    await this.changes.announce({ part: 'emails' });
  }

  @OnJobDead(ORDER_EMAIL)
  async showDeath(): Promise<void> {
    await this.changes.announce({ part: 'emails' });
  }
}
