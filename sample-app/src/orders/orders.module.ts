import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { FlagsModule } from '../flags/flags.module.js';
import { StreamsModule } from '../streams/streams.module.js';
import { OrderUpdates } from './order-updates.js';
import { Order } from './order.entity.js';
import { OrdersController } from './orders.controller.js';
import { OrdersGateway } from './orders.gateway.js';
import { OrdersService } from './orders.service.js';

@Module({
  imports: [TypeOrmModule.forFeature([Order]), FlagsModule, StreamsModule],
  controllers: [OrdersController],
  providers: [OrdersService, OrderUpdates, OrdersGateway],
  exports: [OrdersService],
})
export class OrdersModule {}
