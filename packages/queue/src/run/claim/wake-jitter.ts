/** Up to this many other workers, racing them costs less than waiting. */
const FEW_PEERS = 4;
const MS_PER_PEER = 2;
const LONGEST_MS = 50;

/**
 * Spreads a crowd of idle workers out in time. Each wake-up reaches them all, and all but one would
 * claim in vain. So whoever found work last time goes at once, and each of the others waits a while,
 * in which further wake-ups merge.
 */
export class WakeJitter {
  /** This worker's share of the longest wait, from 0 to 1. */
  private fraction = 0;

  afterClaim(taken: number): void {
    this.fraction = taken > 0 ? 0 : Math.random();
  }

  /** How long to wait after another process's wake-up. */
  waitMs(peers: number): number {
    return this.fraction * Math.min(LONGEST_MS, Math.max(0, peers - FEW_PEERS) * MS_PER_PEER);
  }
}
