import { Module } from '@nestjs/common';
import { FlagsModule } from '../flags/flags.module.js';
import { Carrier } from './carrier.js';

@Module({ imports: [FlagsModule], providers: [Carrier], exports: [Carrier] })
export class CarrierModule {}
