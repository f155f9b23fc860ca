import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { PgQueueHealthIndicator } from './pg-queue-health.indicator.js';

/** Provides `PgQueueHealthIndicator`. Import it beside `TerminusModule`. */
@Module({
  imports: [TerminusModule],
  providers: [PgQueueHealthIndicator],
  exports: [PgQueueHealthIndicator],
})
export class PgQueueHealthModule {}
