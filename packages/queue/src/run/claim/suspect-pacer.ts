import { clearTimeout, type Semaphore, setTimeout } from '@pg-queue/common';

/** Suspects with no doubt against them start fast enough to fill a worker's slots in this time. */
const RAMP_MS = 3000;
const LONGEST_FIRST_PERMIT_MS = 300;
const LONGEST_PERMIT_MS = 60_000;
/**
 * The pause after a claim found no suspects, because another process was first or a limit applied.
 */
const EMPTY_PAUSE_MS = 500;

/**
 * The process's one permit to start suspects, from the claim that uses it until it is given back.
 */
export interface SuspectPermit {
  /** The claim has found suspects; see lock_suspects for `doubt`. */
  started(doubt: number): void;
  /** Their run has ended, or the claim found none. */
  ended(): void;
}

/**
 * A suspect is a job whose processes keep dying: it may be what kills them, or may only have run
 * beside that job. A process has one permit to start suspects. A run holds it until it ends or has
 * survived for some time, which is short at first and eight times longer after each further crash.
 */
export class SuspectPacer {
  private leave?: () => void;
  private timer?: NodeJS.Timeout;
  private isWanted = false;
  private isStopped = false;

  constructor(
    private readonly processWide: Semaphore,
    private readonly concurrency: () => number,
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
      this.after(LONGEST_PERMIT_MS, leave);
      this.onChange();
    });
  }

  /** Uses the permit for a claim. */
  usePermit(): SuspectPermit {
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
      const firstMs = Math.min(LONGEST_FIRST_PERMIT_MS, RAMP_MS / this.concurrency());
      this.after(Math.min(LONGEST_PERMIT_MS, firstMs * 8 ** doubt), ended);
    };
    return { started, ended };
  }

  stop(): void {
    this.isStopped = true;
    this.leave?.();
    clearTimeout(this.timer);
  }

  private after(ms: number, action: () => void): void {
    clearTimeout(this.timer);
    if (!this.isStopped) this.timer = setTimeout(action, ms);
  }
}
