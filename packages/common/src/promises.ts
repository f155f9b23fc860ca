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

/** Lets a fixed number of holders through at a time, in the order they came. */
export class Semaphore {
  private readonly waiting: (() => void)[] = [];

  constructor(private free: number) {}

  /** Resolves to the function that leaves again, which is harmless to call twice. */
  async enter(): Promise<() => void> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve) => this.waiting.push(resolve));
    let isInside = true;
    return () => {
      if (!isInside) return;
      isInside = false;
      const next = this.waiting.shift();
      if (next) next();
      else this.free++;
    };
  }
}

/** Unlike `instanceof Promise`, this holds for promises of other realms and libraries. */
export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}
