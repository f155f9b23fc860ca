import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { PgQueueHealthModule } from 'nestjs-pg-queue/terminus';
import { HealthController } from './health.controller.js';

@Module({ imports: [TerminusModule, PgQueueHealthModule], controllers: [HealthController] })
export class HealthModule {}
