export { PgQueueTelemetryModule, type PgQueueTelemetryOptions } from './telemetry.js';
