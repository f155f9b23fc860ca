import { Module } from '@nestjs/common';
import { StreamsModule } from '../streams/streams.module.js';
import { ImportDeliveryHandler } from './import-delivery.handler.js';
import { ImportsController } from './imports.controller.js';

@Module({
  imports: [StreamsModule],
  controllers: [ImportsController],
  providers: [ImportDeliveryHandler],
})
export class ImportsModule {}
