import { clearTimeout, type Semaphore, setTimeout } from '@pg-queue/common';

/** The time in which suspects of the least doubt fill a worker's slots. */
const RAMP_MS = 3000;
const LONGEST_FIRST_TURN_MS = 300;
const LONGEST_TURN_MS = 60_000;
/** The pause after a turn found none, because another process was first or a limit held it. */
const EMPTY_PAUSE_MS = 500;

/** One turn, from its claim on. */
export interface SpentTurn {
  /** The claim has found suspects; see lock-suspects.sql for `doubt`. */
  started(doubt: number): void;
  /** Their run has ended, or the claim found none. */
  ended(): void;
}

/**
 * A suspect is a job whose processes keep dying: it may be what kills them, or may only share their
 * fate. A process starts one run of suspects at a time, and the next once that has ended or has
 * lasted a while. The while is short at first, and eight times longer after each further crash.
 */
export class SuspectTurn {
  private leave?: () => void;
  private timer?: NodeJS.Timeout;
  private isWanted = false;
  private isStopped = false;

  constructor(
    private readonly processWide: Semaphore,
    private readonly concurrency: number,
    private readonly onChange: () => void,
  ) {}

  /** Whether the worker's next claim should be for suspects. */
  get isDue(): boolean {
    return this.leave !== undefined;
  }

  request(): void {
    if (this.isWanted) return;
    this.isWanted = true;
    void this.processWide.enter().then((leave) => {
      if (this.isStopped) return leave();
      this.leave = leave;
      // Lets other queues go on if this worker never gets a free slot.
      this.after(LONGEST_TURN_MS, leave);
      this.onChange();
    });
  }

  /** Spends the turn on a claim. */
  spend(): SpentTurn {
    const { leave } = this;
    this.leave = undefined;
    let state: 'claiming' | 'running' | 'over' = 'claiming';
    const ended = (): void => {
      if (state === 'over') return;
      leave?.();
      this.after(state === 'running' ? 0 : EMPTY_PAUSE_MS, () => {
        this.isWanted = false;
        this.onChange();
      });
      state = 'over';
    };
    const started = (doubt: number): void => {
      state = 'running';
      const firstMs = Math.min(LONGEST_FIRST_TURN_MS, RAMP_MS / this.concurrency);
      this.after(Math.min(LONGEST_TURN_MS, firstMs * 8 ** doubt), ended);
    };
    return { started, ended };
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  private after(ms: number, action: () => void): void {
    clearTimeout(this.timer);
    if (!this.isStopped) this.timer = setTimeout(action, ms);
  }
}
