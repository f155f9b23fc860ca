import type { Job } from 'nestjs-pg-queue';
import { until } from '../support/index.js';

export interface HeldRun {
  job: Job;
  /** Ends the handler with what `ending` returns or throws. */
  end(ending?: (job: Job) => unknown): void;
}

/** A handler whose runs last until the test ends them. */
export class HeldRuns {
  readonly started: HeldRun[] = [];
  readonly running = new Set<HeldRun>();
  private isOpen = false;

  readonly handle = async (job: Job): Promise<unknown> => {
    const ending = await new Promise<((job: Job) => unknown) | undefined>((resolve) => {
      const run: HeldRun = {
        job,
        end: (given) => {
          this.running.delete(run);
          resolve(given);
        },
      };
      this.started.push(run);
      this.running.add(run);
      if (this.isOpen) run.end();
    });
    return ending?.(job);
  };

  get payloads(): unknown[] {
    return this.started.map((run) => run.job.payload);
  }

  /** Waits for the run with this number, from 1. */
  nth(number: number): Promise<HeldRun> {
    return until(() => this.started[number - 1], { interval: 2 });
  }

  /** Ends all runs, and from now on each as soon as it starts. */
  open(): void {
    this.isOpen = true;
    for (const run of this.running) run.end();
  }
}
