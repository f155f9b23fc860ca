import { Module } from '@nestjs/common';
import { PgQueueModule } from 'nestjs-pg-queue';
import { PgQueueDashboardModule } from 'nestjs-pg-queue/dashboard';
import { BurstModule } from './burst/burst.module.js';
import { CarrierModule } from './carrier/carrier.module.js';
import { config } from './config.js';
import { DatabaseModule } from './database/database.module.js';
import { DeliveriesModule } from './deliveries/deliveries.module.js';
import { FlagsModule } from './flags/flags.module.js';
import { FulfilmentModule } from './fulfilment/fulfilment.module.js';
import { HealthModule } from './health/health.module.js';
import { isLocal } from './is-local.js';
import { LiveModule } from './live/live.module.js';
import { MailModule } from './mail/mail.module.js';
import { OrdersModule } from './orders/orders.module.js';
import { ProductsModule } from './products/products.module.js';
import { QueuesModule } from './queues/queues.module.js';
import { ReportsModule } from './reports/reports.module.js';
import { TrafficModule } from './traffic/traffic.module.js';
import { WebhooksModule } from './webhooks/webhooks.module.js';

@Module({
  imports: [
    DatabaseModule,
    PgQueueModule.forRoot({ workers: config.WORKERS }),
    PgQueueDashboardModule.forRoot({ path: 'dashboard', authorize: isLocal, redact: ['iban'] }),
    BurstModule,
    CarrierModule,
    DeliveriesModule,
    FlagsModule,
    FulfilmentModule,
    HealthModule,
    LiveModule,
    MailModule,
    OrdersModule,
    ProductsModule,
    QueuesModule,
    ReportsModule,
    WebhooksModule,
    ...(config.TRAFFIC ? [TrafficModule] : []),
  ],
})
export class AppModule {}
