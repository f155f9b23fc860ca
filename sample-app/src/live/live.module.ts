import { Global, Module } from '@nestjs/common';
import { ChangesController } from './changes.controller.js';
import { ChangesGateway } from './changes.gateway.js';
import { Changes } from './changes.js';

@Global()
@Module({
  controllers: [ChangesController],
  providers: [Changes, ChangesGateway],
  exports: [Changes],
})
export class LiveModule {}
