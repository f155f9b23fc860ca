export { loneJob } from './lone-job.js';
export { openPglite, warmUpPglite } from './pglite.js';
export { TestSchedules } from './test-schedules.js';
export { TestSchema } from './test-schema.js';
export { TestWorker } from './test-worker.js';
