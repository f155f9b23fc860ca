import { jest } from '@jest/globals';
import { times } from '../support/index.js';
import { handler } from '../support/nest-app.js';
import { jobsHarness } from './jobs-harness.js';

const { start } = await jobsHarness();

// pg's own pool needs `nextTick`.
const fakeTimers = () => jest.useFakeTimers({ doNotFake: ['nextTick'] });

test.each([
  ['before the boot', true, {}],
  ['after the boot', false, {}],
  ['with no notifications', false, { listener: false }],
])('results arrive and the app closes under timers faked %s', async (name, isEarly, options) => {
  try {
    if (isEarly) fakeTimers();
    const app = await start({ ...options, providers: [handler(name, (job) => job.payload)] });
    if (!isEarly) fakeTimers();
    expect(await app.run(name, 'one')).toBe('one');
    expect(await Promise.all(times(200, (n) => app.run(name, n)))).toEqual(times(200, (n) => n));
    await app.close();
  } finally {
    jest.useRealTimers();
  }
});
