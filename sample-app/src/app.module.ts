import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { TypeOrmModule } from '@nestjs/typeorm';
import { PgQueueModule } from 'nestjs-pg-queue';
import { PgQueueDashboardModule } from 'nestjs-pg-queue/dashboard';
import { PgQueueHealthModule } from 'nestjs-pg-queue/terminus';
import { BurstController } from './burst/burst.controller.js';
import { Carrier } from './carrier/carrier.js';
import { config } from './config.js';
import { DatabaseModule } from './database/database.module.js';
import { DeliveriesController } from './deliveries/deliveries.controller.js';
import { DeliveryHandler } from './deliveries/delivery.handler.js';
import { Flag } from './flags/flag.entity.js';
import { FlagsController } from './flags/flags.controller.js';
import { FlagsService } from './flags/flags.service.js';
import { FulfilmentSteps } from './fulfilment/fulfilment.steps.js';
import { FulfilmentWorkflow } from './fulfilment/fulfilment.workflow.js';
import { PickupsController } from './fulfilment/pickups.controller.js';
import { HealthController } from './health/health.controller.js';
import { isLocal } from './is-local.js';
import { ChangesController } from './live/changes.controller.js';
import { ChangesGateway } from './live/changes.gateway.js';
import { Changes } from './live/changes.js';
import { EmailsController } from './mail/emails.controller.js';
import { Mailer } from './mail/mailer.js';
import { OrderEmailHandler } from './mail/order-email.handler.js';
import { Order } from './orders/order.entity.js';
import { OrdersController } from './orders/orders.controller.js';
import { OrdersService } from './orders/orders.service.js';
import { Product } from './products/product.entity.js';
import { ProductsController } from './products/products.controller.js';
import { QueuesController } from './queues/queues.controller.js';
import { SalesReportHandler } from './reports/sales-report.handler.js';
import { TrafficModule } from './traffic/traffic.module.js';
import { WebhookHandler } from './webhooks/webhook.handler.js';
import { WebhooksController } from './webhooks/webhooks.controller.js';

@Module({
  imports: [
    DatabaseModule,
    PgQueueModule.forRoot({ workers: config.WORKERS }),
    PgQueueDashboardModule.forRoot({ path: 'dashboard', authorize: isLocal, redact: ['iban'] }),
    PgQueueHealthModule,
    TerminusModule,
    TypeOrmModule.forFeature([Flag, Order, Product]),
    ...(config.TRAFFIC ? [TrafficModule] : []),
  ],
  controllers: [
    BurstController,
    ChangesController,
    DeliveriesController,
    EmailsController,
    FlagsController,
    HealthController,
    OrdersController,
    PickupsController,
    ProductsController,
    QueuesController,
    WebhooksController,
  ],
  // The queue finds the handlers, subscriptions and schedules on these by itself.
  providers: [
    Carrier,
    Changes,
    ChangesGateway,
    DeliveryHandler,
    FlagsService,
    FulfilmentSteps,
    FulfilmentWorkflow,
    Mailer,
    OrderEmailHandler,
    OrdersService,
    SalesReportHandler,
    WebhookHandler,
  ],
})
export class AppModule {}
