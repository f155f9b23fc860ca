import { Module } from '@nestjs/common';
import { FlagsModule } from '../flags/flags.module.js';
import { Mailer } from './mailer.js';
import { OrderEmailHandler } from './order-email.handler.js';

@Module({ imports: [FlagsModule], providers: [Mailer, OrderEmailHandler] })
export class MailModule {}
