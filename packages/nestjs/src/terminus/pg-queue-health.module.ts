import { type DynamicModule, Module } from '@nestjs/common';
import { HealthIndicatorService, TerminusModule } from '@nestjs/terminus';
import { getPgQueueToken } from '@pg-queue/common';
import { QueueEngine } from '@pg-queue/queue';
import { PgQueueHealthIndicator } from './pg-queue-health.indicator.js';

/** Apart from `PgQueueHealthModule`, whose own indicator needs a `PgQueueModule` without a name. */
@Module({ imports: [TerminusModule] })
class NamedPgQueueHealthModule {}

/** Provides `PgQueueHealthIndicator`. Import it beside `TerminusModule`. */
@Module({
  imports: [TerminusModule],
  providers: [PgQueueHealthIndicator],
  exports: [PgQueueHealthIndicator],
})
export class PgQueueHealthModule {
  /** The indicator of a named `PgQueueModule`, for `@InjectPgQueue(PgQueueHealthIndicator, name)`. */
  static forModule(name: string): DynamicModule {
    const provide = getPgQueueToken(PgQueueHealthIndicator, name);
    const useFactory = (engine: QueueEngine, indicators: HealthIndicatorService): unknown =>
      new PgQueueHealthIndicator(engine, indicators);
    const inject = [getPgQueueToken(QueueEngine, name), HealthIndicatorService];
    return {
      module: NamedPgQueueHealthModule,
      providers: [{ provide, useFactory, inject }],
      exports: [provide],
    };
  }
}
