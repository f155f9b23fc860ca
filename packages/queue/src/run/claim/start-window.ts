const SHORTEST_MS = 25;

/**
 * How soon after asking a worker promises to start rate-limited jobs. They count against the limit
 * from the end of that window, so a short one wastes less of the rate, and a long one hands back less.
 */
export class StartWindow {
  private slowRoundTripMs = 10;

  get ms(): number {
    return Math.ceil(SHORTEST_MS + 2 * this.slowRoundTripMs);
  }

  observe(roundTripMs: number): void {
    this.slowRoundTripMs = Math.max(roundTripMs, 0.8 * this.slowRoundTripMs);
  }
}
