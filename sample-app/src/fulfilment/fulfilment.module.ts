import { Module } from '@nestjs/common';
import { OrdersModule } from '../orders/orders.module.js';
import { FulfilmentHandlers } from './fulfilment.handlers.js';

@Module({ imports: [OrdersModule], providers: [FulfilmentHandlers] })
export class FulfilmentModule {}
