import type { Duration } from '@pg-queue/common';
import type { Core, Feature } from '../../run/feature.js';
import type { Attempt } from '../../run/ownership/attempt.js';
import type { JobContext } from '../../run/worker/running-job.js';
import { StepSaver } from './step-saver.js';
import { Steps } from './steps.js';

/** The methods that durable steps add to a job. */
export interface StepMethods<Manager> {
  /**
   * Runs `work` in a transaction that also stores its result, so its writes commit exactly once.
   * A retry gets the stored result instead.
   */
  step<T>(
    name: string,
    work: (manager: Manager) => T | Promise<T>,
    options: { transaction: true },
  ): Promise<T>;
  /** Runs `work` at least once and stores its JSON result. A retry gets that instead. */
  step<T>(name: string, work: () => T | Promise<T>, options?: { transaction?: false }): Promise<T>;
  /**
   * Ends this run, in which the promise never settles. After `duration` the handler starts again, and
   * the call resolves at once. It holds no slot and uses no attempt. Put the work before it in steps.
   */
  sleep(name: string, duration: Duration): Promise<void>;
}

/** Durable steps and sleeps. */
export class StepsFeature implements Feature {
  private readonly byAttempt = new WeakMap<Attempt, Steps>();
  private readonly saver: StepSaver;

  readonly jobMethods = {
    step: (job: JobContext, ...args: Parameters<Steps['run']>) => this.stepsOf(job).run(...args),
    sleep: (job: JobContext, name: string, wait: Duration) => this.stepsOf(job).sleep(name, wait),
  };

  constructor({ database }: Core) {
    this.saver = new StepSaver(database);
  }

  private stepsOf({ attempt, services }: JobContext): Steps {
    let steps = this.byAttempt.get(attempt);
    if (!steps) this.byAttempt.set(attempt, (steps = new Steps(attempt, services, this.saver)));
    return steps;
  }
}
