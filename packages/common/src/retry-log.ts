import type { Logger } from './logger.js';

const REPEAT_MS = 60_000;

/** Logs work that is retried until it succeeds: once a minute while it fails, and once on recovery. */
export class RetryLog {
  private loggedAt?: number;

  constructor(
    private readonly work: string,
    private readonly logger: Logger,
  ) {}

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
