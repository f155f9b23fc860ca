import { type Duration, duration } from '../../../common/src/index.js';
import { completeWith } from '../finish/complete-with.js';
import { flowInputs } from '../flows/flow-inputs.js';
import { Steps } from '../steps/steps.js';
import type { Attempt } from './attempt.js';
import type { JobServices } from './job-services.js';
import type { Job, Snoozed } from './job.js';

const anyDuration = duration();

/** The `Job` that a handler gets. Its methods only pass on to the feature that does the work. */
export class RunningJob implements Job {
  readonly id: string;
  readonly queue: string;
  /** Replaced by its schema's output before the handler sees it. */
  payload: unknown;
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly group: string | undefined;
  readonly orderingKey: string | undefined;
  readonly meta: Readonly<Record<string, string>>;
  // Truly private, so that logging a job does not print the engine.
  readonly #state: Attempt;
  readonly #services: JobServices;
  #steps?: Steps;

  constructor(state: Attempt, services: JobServices) {
    this.id = state.id;
    this.queue = state.claim.queue;
    this.payload = state.takePayload();
    this.attempt = state.number;
    this.maxAttempts = state.maxAttempts;
    this.group = state.group;
    this.orderingKey = state.orderingKey;
    this.meta = state.meta;
    this.#state = state;
    this.#services = services;
  }

  get idempotencyKey(): string {
    return `${this.id}-${this.#state.createdAtMicros.toString(36)}`;
  }

  get createdAt(): Date {
    return new Date(this.#state.createdAt);
  }

  get signal(): AbortSignal {
    return this.#state.signal;
  }

  snooze(wait: Duration): Snoozed {
    return { snoozedMs: (this.#state.snoozeMs = anyDuration(wait, 'The duration of job.snooze')) };
  }

  fail(error: unknown): void {
    this.#state.failure = { error };
  }

  progress(value: unknown): void {
    this.#services.progress.report(this.#state, value);
  }

  completeWith<T>(work: (manager: unknown) => T | Promise<T>): Promise<T> {
    return completeWith(this.#state, this.#services, work);
  }

  step<T>(name: string, work: (manager: never) => T | Promise<T>, options?: object): Promise<T> {
    return (this.#steps ??= new Steps(this.#state, this.#services)).run(name, work, options);
  }

  sleep(name: string, wait: Duration): Promise<void> {
    return (this.#steps ??= new Steps(this.#state, this.#services)).sleep(name, wait);
  }

  inputs<Inputs>(): Promise<Inputs> {
    return flowInputs(this.#state, this.#services) as Promise<Inputs>;
  }
}
