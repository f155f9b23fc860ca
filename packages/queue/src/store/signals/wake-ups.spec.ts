import { jest } from '@jest/globals';
import { Subject } from 'rxjs';

// The code under test keeps the real timers, so it is handed the global ones, which Jest can fake.
jest.unstable_mockModule('@pg-queue/common', () => ({
  setTimeout: (action, ms) => setTimeout(action, ms),
  clearTimeout: (timer) => clearTimeout(timer),
  setImmediate: (action) => setImmediate(action),
  performance: { now: () => performance.now() },
}));
const { WakeUps } = await import('./wake-ups.js');

function create() {
  const call = jest.fn(async () => null);
  const wakeUps = new WakeUps({ call }, { connected: false }, { wake$: new Subject() });
  return { wakeUps, sent: () => call.mock.calls.map(([, { wakes }]) => wakes) };
}

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

test('single jobs a little apart each notify in their own statement', () => {
  const { wakeUps } = create();
  expect(wakeUps.tryReserveNotify(1)).not.toBeNull();
  expect(wakeUps.tryReserveNotify(1)).toBeNull();
  jest.advanceTimersByTime(2);
  expect(wakeUps.tryReserveNotify(1)).not.toBeNull();
});

test('wake-ups after a batch are collected, and sent from the earliest of each queue', async () => {
  const { wakeUps, sent } = create();
  wakeUps.tryReserveNotify(32);
  jest.advanceTimersByTime(2);
  expect(wakeUps.tryReserveNotify(32)).toBeNull();
  wakeUps.everywhere('a', 7);
  wakeUps.everywhere('a', 5);
  wakeUps.everywhere('b', 9);
  expect(sent()).toEqual([]);
  await jest.advanceTimersByTimeAsync(16);
  expect(sent()).toEqual([
    [
      ['a', 5],
      ['b', 9],
    ],
  ]);
});
