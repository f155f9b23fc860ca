export {
  type BulkOptions,
  type BulkReport,
  type JobChanges,
  roundedNumbers,
} from './actions/job-actions.js';
export type { RestingSchedule, SurveyedStats } from './insights/calls.js';
export { type JobSelection, JobSelections } from './insights/job-selections.js';
export { type Destination, QueueInsights } from './insights/queue-insights.js';
export type * from './policy/queue-policy.js';
export { type ChangeOptions, QueueAdmin, type RedriveOptions } from './queue-admin.js';
export type { JobPage } from './search/calls.js';
export type { JobFilter, ListOptions } from './search/job-filter.js';
export type { Blocker, JobDetails, JobError, JobLogLine, JobRecord } from './search/job-record.js';
export type { QueueStats } from './stats/calls.js';
