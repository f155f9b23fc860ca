import { Logger } from '@nestjs/common';
import { duration, parseOptions, type Rule, unchecked } from '@pg-queue/common';
import { loneJob } from '@pg-queue/queue/testing';
import type { Job } from '../jobs/job.js';

type JobFields = Pick<
  Job,
  | 'id'
  | 'idempotencyKey'
  | 'queue'
  | 'attempt'
  | 'maxAttempts'
  | 'createdAt'
  | 'group'
  | 'orderingKey'
  | 'topic'
  | 'meta'
  | 'signal'
>;

/** What `createTestJob` may set: a job's fields, and what its methods work with. */
export interface TestJobOverrides extends Partial<JobFields> {
  /** What `completeWith` and transactional steps pass on. By default, using it throws. */
  manager?: object;
  /** What `job.inputs()` gives. */
  inputs?: object;
  /** The results of steps that an earlier attempt has stored, by name. They are skipped. */
  steps?: Record<string, unknown>;
}

/** What a handler has done with a test job. */
export interface Recorded {
  progress: unknown[];
  /** The results of its steps, by name. */
  steps: Record<string, unknown>;
  /** The length of each sleep in milliseconds, by name. Sleeps return at once. */
  sleeps: Record<string, number>;
  snoozedMs?: number;
  /** What it gave `job.fail`, or what the work of `completeWith` threw. */
  failure?: { error: unknown };
  /** What the work of `completeWith` returned. */
  completion?: { result: unknown };
}

/** A `Job` that needs no database, and records what is done with it. */
export type TestJob<Payload = unknown> = Job<Payload> & { readonly recorded: Recorded };

const OVERRIDE_RULES: Record<keyof TestJobOverrides, Rule<unknown>> = {
  id: unchecked,
  idempotencyKey: unchecked,
  queue: unchecked,
  attempt: unchecked,
  maxAttempts: unchecked,
  createdAt: unchecked,
  group: unchecked,
  orderingKey: unchecked,
  topic: unchecked,
  meta: unchecked,
  signal: unchecked,
  manager: unchecked,
  inputs: unchecked,
  steps: unchecked,
};

/** Makes a `Job` for calling a handler directly. */
export function createTestJob<Payload>(
  payload: Payload,
  overrides: TestJobOverrides = {},
): TestJob<Payload> {
  const given = parseOptions(overrides, OVERRIDE_RULES, 'createTestJob') as TestJobOverrides;
  const { manager, inputs, steps, ...fields } = given;
  const recorded: Recorded = { progress: [], steps: { ...steps }, sleeps: {} };
  const done = new Map(Object.entries(recorded.steps));
  const real = loneJob({ logger: new Logger('PgQueue'), manager, inputs, done }) as Job;
  return {
    ...membersOf(real),
    ...recording(real, recorded, done),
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
function recording(job: Job, recorded: Recorded, done: Map<string, unknown>): Partial<Job> {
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

    async step<T>(name: string, ...rest: unknown[]): Promise<T> {
      return (recorded.steps[name] = await job.step(name, ...(rest as [() => T])));
    },

    async sleep(name, wait) {
      const ms = duration()(wait, 'The duration of job.sleep');
      // The job finds that this sleep is already over.
      if (!done.has(name)) done.set(name, undefined);
      await job.sleep(name, wait);
      recorded.sleeps[name] = ms;
    },
  };
}
