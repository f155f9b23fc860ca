import type { Turnstile } from './turnstile.js';

/** A suspect that has run this long lets the next one start beside it. */
const LONGEST_TURN_MS = 60_000;
/** The pause after a turn found none, because another process was first or a limit held it. */
const EMPTY_PAUSE_MS = 500;

/**
 * A job whose processes keep dying may be what kills them, or may only share their fate. Such
 * suspects run one at a time in each process, so that the innocent get to complete.
 */
export class SuspectTurn {
  private leave?: () => void;
  private timer?: NodeJS.Timeout;
  private isWanted = false;
  private isStopped = false;

  constructor(
    private readonly processWide: Turnstile,
    private readonly onChange: () => void,
  ) {}

  /** Whether the worker's next claim should be for a suspect. */
  get isDue(): boolean {
    return this.leave !== undefined;
  }

  request(): void {
    if (this.isWanted) return;
    this.isWanted = true;
    void this.processWide.enter().then((leave) => {
      if (this.isStopped) return leave();
      this.leave = leave;
      // Also ends the turn of a worker that never gets a free slot to use it.
      this.timer = setTimeout(leave, LONGEST_TURN_MS);
      this.onChange();
    });
  }

  /** Spends the turn on a claim. The function that it returns ends the turn. */
  spend(): (foundOne: boolean) => void {
    const { leave } = this;
    this.leave = undefined;
    const lookAgain = (): void => {
      this.isWanted = false;
      this.onChange();
    };
    return (foundOne) => {
      leave?.();
      clearTimeout(this.timer);
      if (foundOne) lookAgain();
      else if (!this.isStopped) this.timer = setTimeout(lookAgain, EMPTY_PAUSE_MS);
    };
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }
}
