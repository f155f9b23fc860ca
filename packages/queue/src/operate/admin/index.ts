export type { BulkOptions, BulkReport } from './actions/job-actions.js';
export { type JobChanges, roundedNumbers } from './actions/job-changes.js';
export type * from './insights/insights.js';
export { type JobSelection, JobSelections } from './insights/job-selections.js';
export { QueueInsights } from './insights/queue-insights.js';
export type { ExplainedStats } from './insights/why-behind.js';
export type {
  GroupOption,
  LimitOverrides,
  PauseOptions,
  Policy,
  QueuePolicy,
} from './policy/queue-policy.js';
export { resetLimit } from './policy/reset-limit.js';
export { type ChangeOptions, QueueAdmin, type RedriveOptions } from './queue-admin.js';
export type { JobFilter, JobPage, ListOptions } from './search/job-filter.js';
export type { Blocker, JobDetails, JobError, JobLogLine, JobRecord } from './search/job-record.js';
export type { QueueStats } from './stats/queue-stats.js';
