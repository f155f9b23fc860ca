import { Module } from '@nestjs/common';
import { DeliveriesController } from './deliveries.controller.js';
import { DeliveryHandler } from './delivery.handler.js';

@Module({ controllers: [DeliveriesController], providers: [DeliveryHandler] })
export class DeliveriesModule {}
