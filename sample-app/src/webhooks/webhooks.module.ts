import { Module } from '@nestjs/common';
import { WebhookHandler } from './webhook.handler.js';
import { WebhooksController } from './webhooks.controller.js';

@Module({ controllers: [WebhooksController], providers: [WebhookHandler] })
export class WebhooksModule {}
