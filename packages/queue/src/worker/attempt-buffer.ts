import type { Claim } from '../claim/claim.js';
import type { Attempt } from '../job/attempt.js';

/** Claimed jobs that have not started, in order. It reads from its claims and copies nothing. */
export class AttemptBuffer {
  length = 0;
  private readonly claims: Claim[] = [];
  private next = 0;

  get first(): Attempt | undefined {
    return this.claims[0]?.attempts[this.next];
  }

  /** Whether it holds a job that must not wait for a batch to fill. */
  get hasUrgent(): boolean {
    return this.claims.some((claim) => claim.isUrgent);
  }

  add(claim: Claim): void {
    this.claims.push(claim);
    this.length += claim.attempts.length;
  }

  /** Removes the first attempt, which must exist. */
  take(): Attempt {
    const attempt = this.first as Attempt;
    this.length--;
    if (++this.next === attempt.claim.attempts.length) {
      this.claims.shift();
      this.next = 0;
    }
    return attempt;
  }
}
