import type { Attempt } from '../ownership/attempt.js';
import type { Claim } from '../ownership/claim.js';

/** Claimed jobs that have not started, in order. It reads from its claims and copies nothing. */
export class AttemptBuffer {
  length = 0;
  /** One list for each claim. None is empty. */
  private lists: Attempt[][] = [];
  private next = 0;

  get first(): Attempt | undefined {
    return this.lists[0]?.[this.next];
  }

  /** Whether it holds a job that must not wait for a batch to fill. */
  get hasUrgent(): boolean {
    return this.lists.some((list) => list[0]?.claim.isUrgent);
  }

  add(claim: Claim): void {
    this.lists.push(claim.attempts);
    this.length += claim.attempts.length;
  }

  /** Removes the first attempt, which must exist. */
  take(): Attempt {
    const attempt = this.first as Attempt;
    this.length--;
    if (++this.next === this.lists[0]?.length) {
      this.lists.shift();
      this.next = 0;
    }
    return attempt;
  }

  /** Removes the attempts that were aborted while they waited, or whose handler has stopped. */
  takeAborted(): Attempt[] {
    const isDropped = ({ abortReason, handler }: Attempt): unknown =>
      abortReason ?? handler.isStopped;
    const waiting = this.lists.map((list, index) => list.slice(index === 0 ? this.next : 0));
    const aborted = waiting.flat().filter(isDropped);
    this.lists = waiting
      .map((list) => list.filter((attempt) => !isDropped(attempt)))
      .filter((list) => list.length > 0);
    this.next = 0;
    this.length -= aborted.length;
    return aborted;
  }
}
