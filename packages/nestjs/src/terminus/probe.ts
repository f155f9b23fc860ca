import { PgQueueError, withDeadline } from '@pg-queue/common';

export interface ProbeTiming {
  /** How long an answer, or a failure, is reused. */
  cacheMs: number;
  /** How long after a measurement began its callers stop waiting for it. */
  patienceMs: number;
}

/**
 * A measurement that any number of callers may ask for. At most one is under way, also while the
 * database hangs, so health requests never pile up on the pool.
 */
export class Probe<T> {
  private answer?: Promise<T>;
  private failure?: Error;
  private freshUntil = 0;

  constructor(
    private readonly measure: () => Promise<T>,
    private readonly timing: ProbeTiming,
  ) {}

  /** Rejects with `WAIT_TIMEOUT` if the measurement is late, unless the one before it failed too. */
  read(): Promise<T> {
    if (this.answer && performance.now() < this.freshUntil) return this.answer;
    this.freshUntil = Infinity;
    const measuring = this.measure();
    measuring.then(
      () => this.settle(measuring),
      (error: Error) => this.settle(measuring, error),
    );
    const { patienceMs } = this.timing;
    return (this.answer = withDeadline(
      measuring,
      patienceMs,
      () => this.failure ?? new PgQueueError('WAIT_TIMEOUT', `No answer in ${patienceMs} ms.`),
    ));
  }

  private settle(answer: Promise<T>, failure?: Error): void {
    this.answer = answer;
    this.failure = failure;
    this.freshUntil = performance.now() + this.timing.cacheMs;
  }
}
