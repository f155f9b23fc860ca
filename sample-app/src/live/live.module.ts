import { Global, Module } from '@nestjs/common';
import { ChangesController } from './changes.controller.js';
import { ChangesGateway } from './changes.gateway.js';
import { Changes } from './changes.js';
import { EventStreams } from './event-streams.js';

@Global()
@Module({
  controllers: [ChangesController],
  providers: [Changes, ChangesGateway, EventStreams],
  exports: [Changes, EventStreams],
})
export class LiveModule {}
