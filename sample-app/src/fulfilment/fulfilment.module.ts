import { Module } from '@nestjs/common';
import { CarrierModule } from '../carrier/carrier.module.js';
import { OrdersModule } from '../orders/orders.module.js';
import { FulfilmentSteps } from './fulfilment.steps.js';
import { FulfilmentWorkflow } from './fulfilment.workflow.js';
import { PickupsController } from './pickups.controller.js';

@Module({
  imports: [CarrierModule, OrdersModule],
  controllers: [PickupsController],
  providers: [FulfilmentWorkflow, FulfilmentSteps],
})
export class FulfilmentModule {}
