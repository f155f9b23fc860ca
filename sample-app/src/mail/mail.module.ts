import { Module } from '@nestjs/common';
import { FlagsModule } from '../flags/flags.module.js';
import { EmailsController } from './emails.controller.js';
import { Mailer } from './mailer.js';
import { OrderEmailHandler } from './order-email.handler.js';

@Module({
  imports: [FlagsModule],
  controllers: [EmailsController],
  providers: [Mailer, OrderEmailHandler],
})
export class MailModule {}
