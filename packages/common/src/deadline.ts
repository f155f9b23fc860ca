import { clearTimeout, setImmediate, setTimeout } from './timers.js';

/** Settles like `work`, or rejects with `onLate()` after `ms`. The work itself goes on. */
export function withDeadline<T>(work: Promise<T>, ms: number, onLate: () => Error): Promise<T> {
  return new Promise((resolve, reject) => {
    let settled = false;
    const expire = (): void => {
      if (!settled) reject(onLate());
    };
    // After a blocked event loop, timers run before sockets are read: let a waiting reply win.
    const timer = setTimeout(() => setImmediate(expire), ms);
    const settle = (): void => {
      settled = true;
      clearTimeout(timer);
    };
    work.then(settle, settle);
    work.then(resolve, reject);
  });
}

/** Waits for `work` no longer than `ms`, and says whether it succeeded or failed in that time. */
export function settlesWithin(work: Promise<unknown>, ms: number): Promise<boolean> {
  return withDeadline(Promise.allSettled([work]), ms, () => new Error('late')).then(
    () => true,
    () => false,
  );
}
