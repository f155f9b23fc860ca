import { type DynamicModule, Module } from '@nestjs/common';
import { PgQueueCoreModule } from '../module/pg-queue-core.module.js';
import type { PgQueueTelemetryOptions } from './telemetry-options.js';
import { Telemetry, TELEMETRY_OPTIONS } from './telemetry.js';

/** OpenTelemetry spans and metrics for the queue. Start the SDK before creating the Nest app. */
@Module({ imports: [PgQueueCoreModule], providers: [Telemetry] })
export class PgQueueTelemetryModule {
  /** A wrong option fails the boot, naming it. */
  static forRoot(options: PgQueueTelemetryOptions = {}): DynamicModule {
    return { module: this, providers: [{ provide: TELEMETRY_OPTIONS, useValue: options }] };
  }
}
