import { jobDetails } from './job-record.js';

test("a death's report that was stored before jobs had a history still opens", () => {
  const workflow = { waitingFor: [], unreadMessages: [], stepFailures: [], unreadCount: 0 };
  const steps = [{ name: 'charge', result: 1, savedAt: 1000, wakeAt: null }];
  const stored = { job: { id: '1', errors: [] }, log: [], blockedBy: [], workflow, steps };
  expect(jobDetails(stored)).toMatchObject({
    id: '1',
    steps: [{ name: 'charge', savedAt: new Date(1000) }],
    history: [],
    held: null,
  });
});
