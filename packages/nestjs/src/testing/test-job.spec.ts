import { createTestJob } from './test-job.js';

test('an override that is undefined keeps its default', () => {
  const job = createTestJob(null, { attempt: undefined, signal: undefined });
  expect([job.attempt, job.signal.aborted]).toEqual([1, false]);
});
