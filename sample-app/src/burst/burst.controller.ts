import { Body, Controller, Get, HttpCode, Post } from '@nestjs/common';
import { JobHandler, QueueService } from 'nestjs-pg-queue';
import { z } from 'zod';

const Burst = z.object({ count: z.int().min(1).max(100_000) });

/** Jobs that only count themselves, to show what the queue itself costs on default options. */
@Controller('burst')
export class BurstController {
  private handled = 0;

  constructor(private readonly queue: QueueService) {}

  @Post()
  @HttpCode(202)
  async enqueue(@Body({ schema: Burst }) { count }: z.infer<typeof Burst>): Promise<void> {
    const jobs = Array.from({ length: count }, (_, index) => ({ payload: { index } }));
    await this.queue.enqueueMany('burst', jobs);
  }

  /** How many this process has run. */
  @Get()
  count(): { handled: number } {
    return { handled: this.handled };
  }

  @JobHandler('burst')
  handle(): void {
    this.handled++;
  }
}
