export { PgQueueHealthIndicator } from './pg-queue-health.indicator.js';
export { PgQueueHealthModule } from './pg-queue-health.module.js';
