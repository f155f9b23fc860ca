import { Module } from '@nestjs/common';
import { OrdersModule } from '../orders/orders.module.js';
import { FulfilmentSteps } from './fulfilment.steps.js';
import { FulfilmentWorkflow } from './fulfilment.workflow.js';
import { PickupsController } from './pickups.controller.js';

@Module({
  imports: [OrdersModule],
  controllers: [PickupsController],
  providers: [FulfilmentWorkflow, FulfilmentSteps],
})
export class FulfilmentModule {}
