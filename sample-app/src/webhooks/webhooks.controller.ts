import { Body, Controller, HttpCode, Param, Post } from '@nestjs/common';
import { QueueService } from 'nestjs-pg-queue';
import { DataSource } from 'typeorm';
import { z } from 'zod';
import { slug } from '../slug.js';
import { Webhook, WebhookEvent } from './webhook.handler.js';

const Pings = z.object({ count: z.int().min(1).max(1000) });

@Controller('webhooks/:tenant')
export class WebhooksController {
  constructor(
    private readonly queue: QueueService,
    private readonly db: DataSource,
  ) {}

  /** Sends test events, for a tenant to try its receiver. */
  @Post('pings')
  @HttpCode(202)
  async ping(
    @Param('tenant', { schema: slug }) tenant: string,
    @Body({ schema: Pings }) { count }: z.infer<typeof Pings>,
  ): Promise<void> {
    const ping = { payload: {}, group: tenant };
    await this.queue.enqueueMany(
      Webhook,
      Array.from({ length: count }, () => ping),
    );
  }

  /** Plays the tenant's server. It keeps one copy of a delivery that comes twice. */
  @Post('inbox/:delivery')
  @HttpCode(204)
  async receive(
    @Param('tenant', { schema: slug }) tenant: string,
    @Param('delivery', { schema: slug }) delivery: string,
    @Body({ schema: WebhookEvent }) { event }: WebhookEvent,
  ): Promise<void> {
    const insert = 'INSERT INTO received_webhooks VALUES ($1, $2, $3) ON CONFLICT DO NOTHING';
    await this.db.query(insert, [delivery, tenant, event]);
  }
}
