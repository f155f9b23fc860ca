export { PgQueueTelemetryModule } from './pg-queue-telemetry.module.js';
export type { PgQueueTelemetryOptions } from './telemetry-options.js';
