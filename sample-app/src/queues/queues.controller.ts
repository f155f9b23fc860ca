import { Controller, Get, HttpCode, Param, Post } from '@nestjs/common';
import { QueueAdmin } from 'nestjs-pg-queue';
import { slug } from '../slug.js';

/** What an operator needs. In a real app, put a guard on it. */
@Controller('queues/:queue')
export class QueuesController {
  constructor(private readonly admin: QueueAdmin) {}

  @Get()
  stats(@Param('queue', { schema: slug }) queue: string): ReturnType<QueueAdmin['stats']> {
    return this.admin.stats(queue);
  }

  @Get('dead')
  dead(@Param('queue', { schema: slug }) queue: string): ReturnType<QueueAdmin['listJobs']> {
    return this.admin.listJobs({ queue, state: 'dead' });
  }

  @Post('redrive')
  @HttpCode(204)
  async redrive(@Param('queue', { schema: slug }) queue: string): Promise<void> {
    await this.admin.redrive(queue);
  }

  @Post('pause')
  @HttpCode(204)
  async pause(@Param('queue', { schema: slug }) queue: string): Promise<void> {
    await this.admin.pause(queue);
  }

  @Post('resume')
  @HttpCode(204)
  async resume(@Param('queue', { schema: slug }) queue: string): Promise<void> {
    await this.admin.resume(queue);
  }
}
