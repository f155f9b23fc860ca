import { performance, setImmediate } from '@pg-queue/common';

/** A wait that is not over. */
export interface OpenWait {
  /** On `performance.now()`. It is infinite if the wait has no timeout. */
  dueAt: number;
  /** A message or a child's end can make the job due earlier. */
  parks: boolean;
  /** It began after the handler had returned, so it is a wrapper's. */
  isLate: boolean;
}

/**
 * Follows the steps and waits of one run, to tell when it is quiet: some wait is open, and nothing else
 * is under way. Until then, each branch of the handler goes as far as it can.
 */
export class Waits {
  private readonly open: OpenWait[] = [];
  /** Waits that are over and that the handler has not been told of, the latest first once sorted. */
  private readonly over: { endedAt: number; resolve: () => void }[] = [];
  private isSorted = true;
  private readonly underWay = { steps: 0, waits: 0 };
  private isCheckDue = false;

  constructor(private readonly onQuiet: (open: readonly OpenWait[]) => void) {}

  /** Notes a step that runs, or a wait that is being looked up, until the returned function is called. */
  begin(what: 'steps' | 'waits'): () => void {
    let hasEnded = false;
    this.underWay[what]++;
    return () => {
      if (hasEnded) return;
      hasEnded = true;
      this.underWay[what]--;
      this.checkSoon();
    };
  }

  add(leftMs: number | null, wait: Omit<OpenWait, 'dueAt'>): void {
    this.open.push({ ...wait, dueAt: performance.now() + (leftMs ?? Infinity) });
    this.checkSoon();
  }

  /** Resolves for waits in the order in which they ended, so that every replay sees the same one first. */
  inOrder(endedAt: number): Promise<void> {
    return new Promise((resolve) => {
      this.over.push({ endedAt, resolve });
      this.isSorted = false;
      this.checkSoon();
    });
  }

  /** A turn of the event loop lets the handler go on to its next step first. */
  private checkSoon(): void {
    if (this.isCheckDue || this.open.length + this.over.length === 0) return;
    this.isCheckDue = true;
    setImmediate(() => {
      this.isCheckDue = false;
      this.check();
    });
  }

  private check(): void {
    if (this.underWay.waits > 0) return;
    if (!this.isSorted) this.over.reverse().sort((a, b) => b.endedAt - a.endedAt);
    this.isSorted = true;
    const first = this.over.pop();
    if (first) {
      first.resolve();
      this.checkSoon();
    } else if (this.underWay.steps === 0) this.onQuiet(this.open);
  }
}
