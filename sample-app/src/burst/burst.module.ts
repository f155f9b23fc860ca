import { Module } from '@nestjs/common';
import { BurstController } from './burst.controller.js';

@Module({ controllers: [BurstController] })
export class BurstModule {}
