// The dashboard without Nest, for the CLI.
export { type DashboardSources, dashboardSources } from './api/sources.js';
export {
  createDashboardHandler,
  type DashboardHandler,
  type DashboardHandlerOptions,
} from './http/dashboard-handler.js';
export { redactRule } from './redaction/redact-option.js';
