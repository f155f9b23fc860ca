import { Controller, Get } from '@nestjs/common';
import { QueueAdmin } from 'nestjs-pg-queue';
import { Mailer } from './mailer.js';
import { ORDER_EMAIL } from './order-email.handler.js';

@Controller('emails')
export class EmailsController {
  constructor(
    private readonly admin: QueueAdmin,
    private readonly mailer: Mailer,
  ) {}

  @Get()
  async count(): Promise<{ sent: number; dead: number }> {
    const { dead } = await this.admin.stats(ORDER_EMAIL);
    return { sent: await this.mailer.countSent(), dead };
  }
}
