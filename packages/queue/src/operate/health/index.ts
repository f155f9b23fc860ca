export { DatabaseHealth } from './database-health.js';
export type * from './database-report.js';
export type { DatabaseThresholds, Threshold } from './thresholds.js';
