import { Module } from '@nestjs/common';
import { ImportDeliveryHandler } from './import-delivery.handler.js';
import { ImportsController } from './imports.controller.js';

@Module({
  controllers: [ImportsController],
  providers: [ImportDeliveryHandler],
})
export class ImportsModule {}
