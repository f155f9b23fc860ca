import { Injectable } from '@nestjs/common';
import { JobHandler, type Job } from 'nestjs-pg-queue';
import { Mailer } from './mailer.js';
import { OrderEmail } from './order-email.queue.js';

@Injectable()
export class OrderEmailHandler {
  constructor(private readonly mailer: Mailer) {}

  // Few, quick retries, so that you can watch a job die. The defaults keep trying for hours.
  @JobHandler(OrderEmail, { maxAttempts: 3, backoff: { type: 'exponential', delay: '250ms' } })
  async send(job: Job<OrderEmail>): Promise<void> {
    const { orderId, to } = job.payload;
    // A job can run twice after a crash. Its key lets the provider drop the repeat.
    const key = job.idempotencyKey;
    await this.mailer.send({ key, to, subject: `Thank you for order ${orderId}` });
  }
}
