export { PgQueueTestingModule, type PgQueueTestingOptions } from './pg-queue-testing.module.js';
export { type AdvanceOptions, QueueTester, type RunJobsOptions } from './queue-tester.js';
export type { EnqueuedJob, JobRun } from './test-runtime.js';
export { createTestJob, type TestJob, type TestJobOverrides } from './test-job.js';
