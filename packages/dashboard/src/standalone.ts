// The dashboard without Nest, for the CLI.
export { checkMessage } from './api/message-check.js';
export { type DashboardSources, dashboardSources } from './api/sources.js';
export {
  createDashboardHandler,
  type DashboardHandler,
  type DashboardHandlerOptions,
} from './http/dashboard-handler.js';
export { redactRule } from './redaction/redactor.js';
