import { Module } from '@nestjs/common';
import { PretendHandlers } from './pretend.handlers.js';
import { TrafficHandler } from './traffic.handler.js';

/** Made-up work for the dashboard to show. It touches none of the shop's tables. */
@Module({ providers: [TrafficHandler, PretendHandlers] })
export class TrafficModule {}
