import { Module } from '@nestjs/common';
import { FlagsModule } from '../flags/flags.module.js';
import { CarrierHandler } from './carrier.handler.js';

@Module({ imports: [FlagsModule], providers: [CarrierHandler] })
export class CarrierModule {}
