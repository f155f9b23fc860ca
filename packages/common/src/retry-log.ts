import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from './error.js';
import type { Logger } from './logger.js';

const REPEAT_MS = 60_000;
const RETRY_MS = 250;

/** Logs work that is retried until it succeeds: once a minute while it fails, and once on recovery. */
export class RetryLog {
  private loggedAt?: number;

  constructor(
    private readonly work: string,
    private readonly logger: Logger,
  ) {}

  /** Tries `work` until it succeeds, is no longer wanted, or throws an error that `isFinal`. */
  async persist<T>(
    work: () => Promise<T>,
    isWanted: () => boolean,
    isFinal?: (error: unknown) => boolean,
  ): Promise<T | undefined> {
    while (isWanted()) {
      try {
        const value = await work();
        this.succeeded();
        return value;
      } catch (error) {
        if (isFinal?.(error)) throw error;
        if (!isWanted()) break;
        this.failed(messageOf(error));
        await sleep(RETRY_MS);
      }
    }
    return undefined;
  }

  failed(reason: string): void {
    const now = performance.now();
    if (this.loggedAt !== undefined && now - this.loggedAt < REPEAT_MS) return;
    this.loggedAt = now;
    this.logger.warn(`${this.work} failed and will be retried: ${reason}`);
  }

  succeeded(): void {
    if (this.loggedAt === undefined) return;
    this.loggedAt = undefined;
    this.logger.log(`${this.work} works again.`);
  }
}
