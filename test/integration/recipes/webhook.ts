import { Body, Controller, HttpCode, Post } from '@nestjs/common';
import { Job, JobHandler, QueueService } from 'nestjs-pg-queue';

interface PaymentEvent {
  id: string;
  amount: number;
}

@Controller('webhooks')
export class Payments {
  constructor(private readonly queue: QueueService) {}

  @Post('payments')
  @HttpCode(200)
  async receive(@Body() event: PaymentEvent): Promise<void> {
    await this.queue.enqueue('payment', event, { unique: { key: event.id, for: '30d' } });
  }

  @JobHandler('payment')
  async book(job: Job<PaymentEvent>): Promise<void> {
    const { id, amount } = job.payload;
    await job.completeWith(async (manager) => {
      await manager.query('insert into payments (event_id, amount) values ($1, $2)', [id, amount]);
    });
  }
}
