export { PgQueueHealthIndicator } from './pg-queue-health.indicator.js';
export { PgQueueHealthModule } from './pg-queue-health.module.js';
export type { QueueHealthOptions } from './queue-verdict.js';
export type {
  DatabaseReport,
  DatabaseThresholds,
  Finding,
  HorizonHolder,
  OpenTransaction,
  TableSize,
  Threshold,
} from '@pg-queue/queue';
