import { performance } from '@pg-queue/common';

/** How long a worker waits after a wake-up, by its rank. Those of a later rank do not claim. */
const WAITS_MS = [0, 50, 200, 800];
/** In a stream of wake-ups, a standby checks only once in this many of its waits, or once a second. */
const WAITS_BETWEEN_CHECKS = 5;
const LONGEST_WAIT_MS = 1000;
/** A job that is this late when a standby finds it was left by the workers ahead. */
const OVERDUE_MS = 40;
/** How long every worker answers wake-ups after a call for help. It outlasts a lease's renewal. */
const HELP_MS = 3000;
/** Others may count on an offer until this process has renewed once more, and then they have. */
const OFFER_MS = 5000;
/** Up to this many other helpers, racing them costs less than waiting. */
const FEW_PEERS = 4;
const JITTER_MS_PER_PEER = 2;
const LONGEST_JITTER_MS = 50;

/**
 * Decides when one queue's worker claims after another process's wake-up. Each wake-up reaches all
 * workers, and all but one would claim in vain. So they are ranked, by renew_lease: the first
 * claims at once, and the next few check a little later that it did. A worker that cannot keep up,
 * or finds that those ahead of it did not, calls for help, and for a while all of them claim.
 */
export class Standby {
  /**
   * This worker's share of the longest wait while all are helping, from 0 to 1. Whoever found work last time
   * goes at once, and each of the others waits a while, in which further wake-ups merge.
   */
  private jitter = 0;
  private rank = 0;
  private peers = 0;
  private hasSkippedWakeUp = false;
  private claimedAt = -Infinity;
  private helpUntil = 0;
  private offeredUntil = 0;

  constructor(private readonly wakeAll: () => void) {}

  /** How long to wait before claiming, or undefined to leave the wake-up to others. */
  waitMs(isCallForHelp: boolean): number | undefined {
    if (isCallForHelp) this.helpUntil = performance.now() + HELP_MS;
    if (this.rank === 0) return 0;
    const now = performance.now();
    if (now < this.helpUntil) {
      const crowd = Math.max(0, this.peers - FEW_PEERS);
      return this.jitter * Math.min(LONGEST_JITTER_MS, crowd * JITTER_MS_PER_PEER);
    }
    const waitMs = WAITS_MS[this.rank];
    if (waitMs === undefined) return void (this.hasSkippedWakeUp = true);
    const gapMs = Math.min(WAITS_BETWEEN_CHECKS * waitMs, LONGEST_WAIT_MS);
    return Math.max(waitMs, this.claimedAt + gapMs - now);
  }

  /** The process is about to tell the others that this worker has room. */
  offer(): void {
    this.offeredUntil = performance.now() + OFFER_MS;
  }

  /** True if it should claim now: it has moved up, and left a wake-up to workers that may be gone. */
  setRank(rank: number, peers: number): boolean {
    const hasMovedUp = rank < this.rank && rank < WAITS_MS.length;
    this.rank = rank;
    this.peers = peers;
    return hasMovedUp && this.hasSkippedWakeUp;
  }

  afterClaim(taken: number): void {
    this.hasSkippedWakeUp = false;
    this.claimedAt = performance.now();
    this.jitter = taken > 0 ? 0 : Math.random();
  }

  /** Whether a job that waited this long should have gone to a worker ahead of this one. */
  isOverdue(waitedMs: number): boolean {
    return this.rank > 0 && waitedMs >= OVERDUE_MS;
  }

  /** False if there was no need: nobody counts on this worker, or all are helping already. */
  callForHelp(): boolean {
    if (this.peers === 0) return false;
    const now = performance.now();
    if (now > this.offeredUntil || now < this.helpUntil - HELP_MS / 2) return false;
    this.helpUntil = now + HELP_MS;
    this.wakeAll();
    return true;
  }
}
