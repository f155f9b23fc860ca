export type {
  PgQueueDashboardAsyncOptions,
  PgQueueDashboardOptions,
  PgQueueDashboardOptionsFactory,
} from './nest/dashboard-options.js';
export { PgQueueDashboardModule } from './nest/pg-queue-dashboard.module.js';
export type { Redact, RedactContext, RedactedPart } from './redaction/redactor.js';
export {
  createDashboardHandler,
  type DashboardHandler,
  type DashboardHandlerOptions,
  type DashboardSources,
  dashboardSources,
} from './standalone.js';
