import { duration, type Duration } from '@pg-queue/common';
import type { BaseJob, Snoozed } from '../../model/job.js';
import { TOPIC_KEY, withoutTopic } from '../../model/topic-key.js';
import type { Attempt } from '../ownership/attempt.js';
import { completeWith } from './complete-with.js';
import type { JobServices } from './job-services.js';

const anyDuration = duration();

/** What a feature's method works with. */
export interface JobContext {
  attempt: Attempt;
  services: JobServices;
  job: BaseJob;
}

/** What a feature adds to the job that a handler gets, by name. */
export interface JobMembers {
  /** Each gets the job's context, and then the handler's arguments. */
  readonly jobMethods?: Record<string, (job: JobContext, ...args: never[]) => unknown>;
  /** Each is called when its field is read, so a job that never reads it pays nothing. */
  readonly jobFields?: Record<string, (job: JobContext) => unknown>;
}

/** The job that a handler gets. */
export class RunningJob implements BaseJob {
  readonly id: string;
  readonly queue: string;
  readonly kind: string | undefined;
  /** Replaced by its schema's output before the handler sees it. */
  payload: unknown;
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly group: string | undefined;
  readonly orderingKey: string | undefined;
  readonly topic: string | undefined;
  readonly meta: Readonly<Record<string, string>>;
  // Truly private, so that logging a job does not print the engine.
  readonly #state: Attempt;
  readonly #services: JobServices;
  #signal?: AbortSignal;

  constructor(state: Attempt, services: JobServices) {
    this.id = state.shownId;
    this.queue = state.claim.queue;
    this.kind = state.kind;
    this.payload = state.takePayload();
    this.attempt = state.number;
    this.maxAttempts = state.maxAttempts;
    this.group = state.group;
    this.orderingKey = state.orderingKey;
    this.topic = state.meta[TOPIC_KEY];
    // A handler may pass its meta on to other jobs, which must not seem to come from the topic.
    this.meta = this.topic === undefined ? state.meta : withoutTopic(state.meta);
    this.#state = state;
    this.#services = services;
  }

  get idempotencyKey(): string {
    return `${this.id}-${this.#state.createdAtMicros.toString(36)}`;
  }

  get createdAt(): Date {
    return new Date(this.#state.createdAt);
  }

  get isCompensating(): boolean {
    return this.#state.compensatesId !== undefined;
  }

  get signal(): AbortSignal {
    const state = this.#state;
    return (this.#signal ??= this.#services.guardedSignal(state, state.run?.jobs ?? [this]));
  }

  snooze(wait: Duration): Snoozed {
    return { snoozedMs: (this.#state.snoozeMs = anyDuration(wait, 'The duration of job.snooze')) };
  }

  fail(error: unknown): void {
    this.#state.failure = { error };
    this.#state.onFailure?.(error);
  }

  progress(value: unknown): void {
    this.#services.progress.report(this.#state, value);
  }

  log(message: string): void {
    this.#services.log.add(this.#state, message);
  }

  completeWith<T>(work: (manager: unknown) => T | Promise<T>): Promise<T> {
    return completeWith(this.#state, this.#services, work);
  }

  static contextOf(job: RunningJob): JobContext {
    return { attempt: job.#state, services: job.#services, job };
  }

  /** A subclass that also has the features' fields and methods. */
  static with(features: readonly JobMembers[]): typeof RunningJob {
    const extended = class extends RunningJob {};
    for (const [name, read] of features.flatMap((one) => Object.entries(one.jobFields ?? {}))) {
      Object.defineProperty(extended.prototype, name, {
        configurable: true,
        get(this: RunningJob) {
          return read(RunningJob.contextOf(this));
        },
      });
    }
    for (const [name, method] of features.flatMap((one) => Object.entries(one.jobMethods ?? {}))) {
      Object.defineProperty(extended.prototype, name, {
        configurable: true,
        writable: true,
        value(this: RunningJob, ...args: never[]) {
          return method(RunningJob.contextOf(this), ...args);
        },
      });
    }
    return Object.defineProperty(extended, 'name', { value: 'Job' });
  }
}
