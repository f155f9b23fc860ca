export { PgQueueHealthIndicator, PgQueueHealthModule } from './pg-queue-health.indicator.js';
export type { QueueHealthOptions } from './verdict.js';
export type {
  DatabaseReport,
  DatabaseThresholds,
  Finding,
  HorizonHolder,
  OpenTransaction,
  TableSize,
  Threshold,
} from '@pg-queue/queue';
