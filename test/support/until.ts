import { setTimeout as sleep } from 'node:timers/promises';
import { sharingConnections } from './database.js';

type Truthy<T> = Exclude<T, false | 0 | '' | null | undefined>;

/**
 * Polls until `condition` gives something truthy, and returns that. A condition that throws is
 * tried again, and its last error is part of the timeout's.
 */
export async function until<T>(
  condition: () => T | Promise<T>,
  { timeout = 30_000, interval = 20 } = {},
): Promise<Truthy<T>> {
  // Made here, so that its stack points at the caller.
  const failure = new Error(`Not true within ${timeout} ms: ${condition.toString()}`);
  const deadline = performance.now() + timeout;
  return sharingConnections(async () => {
    for (let pause = interval; ; pause = Math.max(interval, Math.min(pause * 1.2, 100))) {
      try {
        const value = await condition();
        if (value) return value as Truthy<T>;
      } catch (error) {
        failure.cause = error;
      }
      if (performance.now() > deadline) throw failure;
      await sleep(pause);
    }
  });
}

/** Polls until `assertion` no longer throws, and returns what it gave. Fails with its last error. */
export async function eventually<T>(
  assertion: () => T | Promise<T>,
  options?: Parameters<typeof until>[1],
): Promise<T> {
  const passed = until(async () => ({ value: await assertion() }), options);
  return (await passed.catch((timeout: Error) => Promise.reject(timeout.cause))).value;
}
