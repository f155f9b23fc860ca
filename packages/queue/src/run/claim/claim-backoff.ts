import { performance } from '@pg-queue/common';

const BACKOFF_FACTOR = 4;
const LONGEST_BACKOFF_MS = 1000;

/**
 * Spaces out claims that search long and find nothing. With thousands of groups paused or at their
 * limits, every job enqueued for one of them would otherwise set off another search.
 */
export class ClaimBackoff {
  private wasLastWasted = false;
  private until?: number;

  get leftMs(): number {
    return this.until === undefined ? 0 : this.until - performance.now();
  }

  /** One wasted claim is normal: it follows each that brings a busy group to its limit. */
  afterClaim(wastedMs: number | null): void {
    this.until =
      wastedMs && this.wasLastWasted
        ? performance.now() + Math.min(BACKOFF_FACTOR * wastedMs, LONGEST_BACKOFF_MS)
        : undefined;
    this.wasLastWasted = Boolean(wastedMs);
  }
}
