import { performance } from '@pg-queue/common';

/** Epoch milliseconds, whatever a test's fake timers say. */
export function realNow(): number {
  return Math.ceil(performance.timeOrigin + performance.now());
}

/**
 * The one clock of a store in memory, in milliseconds. The app's own clock does not advance with it,
 * so a date that the app gives or is shown keeps its distance from the present.
 */
export class Clock {
  private aheadMs = 0;

  get now(): number {
    return realNow() + this.aheadMs;
  }

  advance(ms: number): void {
    this.aheadMs += ms;
  }

  fromApp(date: string): number {
    return Date.parse(date) + this.aheadMs;
  }

  toApp(time: number): Date {
    return new Date(time - this.aheadMs);
  }
}
