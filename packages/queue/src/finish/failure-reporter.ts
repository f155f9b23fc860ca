import { type Logger, withoutMessage } from '../../../common/src/index.js';
import { describe } from '../job/attempt.js';
import type { Outcome } from './outcome.js';

const LINES_PER_SECOND = 20;

/** Logs failed attempts, by the error's name and stack frames. The message stays with the job. */
export class FailureReporter {
  private second = 0;
  private lines = 0;

  constructor(private readonly logger: Logger) {}

  report(outcomes: readonly Outcome[]): void {
    for (const { attempt, kind, error } of outcomes) {
      if (!error || kind === 'cancelled' || !this.mayLog()) continue;
      const { kind: cause, frames } = withoutMessage(error);
      const line = `${describe(attempt)} failed attempt ${attempt.number} of ${attempt.maxAttempts} with ${cause}`;
      if (kind === 'dead')
        this.logger.error(`${line}, and is dead. getJob has its errors.`, frames);
      else this.logger.warn(`${line}, and will be retried. getJob has its errors.`);
    }
  }

  private mayLog(): boolean {
    const second = Math.floor(performance.now() / 1000);
    if (second !== this.second) [this.second, this.lines] = [second, 0];
    if (++this.lines === LINES_PER_SECOND + 1) {
      this.logger.warn(
        'More jobs are failing than can be logged. Their errors are stored with them.',
      );
    }
    return this.lines <= LINES_PER_SECOND;
  }
}
