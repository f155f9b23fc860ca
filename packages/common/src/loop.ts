import { messageOf } from './error.js';
import type { Logger } from './logger.js';
import { MAX_TIMER_MS } from './options/duration.js';
import { RetryLog } from './retry-log.js';
import { clearTimeout, performance, setTimeout } from './timers.js';

export interface LoopOptions {
  /** Says what failed in the log, as in "Polling for jobs". */
  name: string;
  logger: Logger;
  /** One round. It gives the milliseconds until the next, or `Infinity` to wait for `trigger`. */
  run(): Promise<number> | number;
  /** The wait after a round that threw. */
  retryMs?: number;
  /** The longest that a round's own deadlines allow it to take. */
  longestRoundMs?: number;
}

/** A background service that repeats one round at a time. Starting or stopping twice is harmless. */
export class Loop {
  private readonly failures: RetryLog;
  private timer?: NodeJS.Timeout;
  private round?: Promise<void>;
  private roundStartedAt = 0;
  private isStarted = false;
  private runAgain = false;

  constructor(private readonly options: LoopOptions) {
    this.failures = new RetryLog(options.name, options.logger);
  }

  get name(): string {
    return this.options.name;
  }

  get isRunning(): boolean {
    return this.isStarted;
  }

  /** Whether a round has outlasted all its deadlines. An absent database cannot cause that. */
  get isStuck(): boolean {
    const { longestRoundMs = 5 * 60_000 } = this.options;
    return this.round !== undefined && performance.now() - this.roundStartedAt > longestRoundMs;
  }

  start(): void {
    if (this.isStarted) return;
    this.isStarted = true;
    this.trigger();
  }

  /** Runs a round now, or as soon as the one under way ends. */
  trigger(): void {
    if (!this.isStarted) return;
    clearTimeout(this.timer);
    this.runAgain = this.round !== undefined;
    this.round ??= this.runRound();
  }

  /** Resolves when the round under way, if any, has ended. */
  async stop(): Promise<void> {
    this.isStarted = false;
    clearTimeout(this.timer);
    await this.round;
  }

  private async runRound(): Promise<void> {
    this.roundStartedAt = performance.now();
    let waitMs = this.options.retryMs ?? 1000;
    try {
      // Awaited even when it throws at once, so that `round` is set before it is cleared.
      waitMs = await Promise.resolve().then(() => this.options.run());
      this.failures.succeeded();
    } catch (error) {
      if (this.isStarted) this.failures.failed(messageOf(error));
    }
    this.round = undefined;
    if (!this.isStarted || (waitMs === Infinity && !this.runAgain)) return;
    this.timer = setTimeout(
      () => this.trigger(),
      this.runAgain ? 0 : Math.min(waitMs, MAX_TIMER_MS),
    );
  }
}
