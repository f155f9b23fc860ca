import { Logger } from '@nestjs/common';
import { duration, parseOptions, type Rule, unchecked } from '@pg-queue/common';
import type { ChildJob, ChildOutcome, StepOptions } from '@pg-queue/queue';
import { loneJob } from '@pg-queue/queue/testing';
import type { Job } from '../jobs/job.js';

const FIELD_RULES = {
  id: unchecked,
  idempotencyKey: unchecked,
  queue: unchecked,
  kind: unchecked,
  attempt: unchecked,
  maxAttempts: unchecked,
  createdAt: unchecked,
  version: unchecked,
  group: unchecked,
  orderingKey: unchecked,
  topic: unchecked,
  meta: unchecked,
  signal: unchecked,
};

/** What `createTestJob` may set: a job's fields, and what its methods work with. */
export interface TestJobOverrides extends Partial<Pick<Job, keyof typeof FIELD_RULES>> {
  /** What `completeWith` and transactional steps pass on. By default, using it throws. */
  manager?: object;
  /** What `job.inputs()` gives. */
  inputs?: object;
  /** The results of steps that an earlier attempt has stored, by name. They are skipped. */
  steps?: Record<string, unknown>;
  /** The job's unread messages. A `receive` that finds none gives null at once. */
  messages?: readonly { name: string; payload: unknown }[];
  /** What `job.children` gives, by step. By default, each child has completed with no result. */
  children?: Record<string, ChildOutcome[]>;
}

/** What a handler has done with a test job. */
export interface Recorded {
  progress: unknown[];
  /** The messages that it gave `job.log`, if any. */
  log?: string[];
  /** The results of its steps, by name. */
  steps: Record<string, unknown>;
  /** The length of each sleep in milliseconds, by name. Sleeps return at once. */
  sleeps: Record<string, number>;
  /** The jobs that it gave `job.children`, by step. None is enqueued. */
  children?: Record<string, readonly ChildJob[]>;
  snoozedMs?: number;
  /** What it gave `job.fail`, or what the work of `completeWith` threw. */
  failure?: { error: unknown };
  /** What the work of `completeWith` returned. */
  completion?: { result: unknown };
}

/** A `Job` that needs no database, and records what is done with it. */
export type TestJob<Payload = unknown> = Job<Payload> & { readonly recorded: Recorded };

const OVERRIDE_RULES: Record<keyof TestJobOverrides, Rule<unknown>> = {
  ...FIELD_RULES,
  manager: unchecked,
  inputs: unchecked,
  steps: unchecked,
  messages: unchecked,
  children: unchecked,
};

/** Makes a `Job` for calling a handler directly. */
export function createTestJob<Payload>(
  payload: Payload,
  overrides: TestJobOverrides = {},
): TestJob<Payload> {
  const given = parseOptions(overrides, OVERRIDE_RULES, 'createTestJob') as TestJobOverrides;
  const { manager, inputs, steps, messages, children, ...fields } = given;
  const recorded: Recorded = { progress: [], steps: { ...steps }, sleeps: {} };
  const real = loneJob({ logger: new Logger('PgQueue'), manager, inputs, steps, messages }) as Job;
  return {
    ...membersOf(real),
    ...recording(real, recorded, children),
    idempotencyKey: `${fields.id ?? real.id}-test`,
    ...fields,
    payload,
    recorded,
  };
}

/** A job's fields and bound methods in a plain object, which a test may spread or change. */
function membersOf(job: Job): Job {
  const members: Record<string, unknown> = {};
  for (let at: unknown = job; at !== Object.prototype; at = Object.getPrototypeOf(at)) {
    for (const name of Object.getOwnPropertyNames(at).filter((one) => one !== 'constructor')) {
      const member: unknown = Reflect.get(job, name);
      members[name] = typeof member === 'function' ? member.bind(job) : member;
    }
  }
  return members as unknown as Job;
}

/** Methods that leave the work and its checks to the real job, and note what it accepted. */
function recording(
  job: Job,
  recorded: Recorded,
  outcomes: TestJobOverrides['children'],
): Partial<Job> {
  return {
    snooze(wait) {
      const snoozed = job.snooze(wait);
      recorded.snoozedMs = snoozed.snoozedMs;
      return snoozed;
    },

    fail(error) {
      job.fail(error);
      recorded.failure = { error };
    },

    progress(value) {
      job.progress(value);
      recorded.progress.push(JSON.parse(JSON.stringify(value)));
    },

    log(message) {
      job.log(message);
      (recorded.log ??= []).push(message);
    },

    completeWith(work) {
      if (typeof work !== 'function') return job.completeWith(work);
      return job.completeWith(async (manager) => {
        try {
          const result = await work(manager);
          recorded.completion = { result };
          return result;
        } catch (error) {
          recorded.failure = { error };
          throw error;
        }
      });
    },

    async step(name: string, work: unknown, given?: object): Promise<never> {
      // No later run will come, so a step with attempts of its own has just one.
      const { maxAttempts, backoff } = (given ?? {}) as StepOptions;
      const options = maxAttempts || backoff ? { ...given, maxAttempts: 1 } : given;
      return (recorded.steps[name] = await job.step(name, work as () => never, options));
    },

    children: ((step: string, jobs: readonly ChildJob[]) => {
      (recorded.children ??= {})[step] = jobs;
      const completed = jobs.map((_, index) => ({
        id: `${index + 2}`,
        state: 'completed',
        result: undefined,
      }));
      return Promise.resolve(outcomes?.[step] ?? completed);
    }) as Job['children'],

    receive: (step: string, options?: object) => job.receive(step, { ...options, timeout: 0 }),

    async sleep(name, wait, options) {
      const ms = duration()(
        typeof wait === 'number' ? Math.max(0, wait) : wait,
        'The duration of job.sleep',
      );
      await job.sleep(name, 0, options);
      recorded.sleeps[name] = ms;
    },
  };
}
