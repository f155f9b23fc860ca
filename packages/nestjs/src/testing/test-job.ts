import {
  callback,
  type Duration,
  duration,
  parseOptions,
  PgQueueError,
  type Rule,
  unchecked,
} from '@pg-queue/common';
import type { Snoozed } from '@pg-queue/queue';
import type { Job } from '../jobs/job.js';
import { throughJson } from './through-json.js';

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
  const { manager = MISSING_MANAGER, inputs, steps, ...fields } = given;
  const recorded: Recorded = { progress: [], steps: { ...steps }, sleeps: {} };
  const names = new Set<string>();
  let isCompleting = false;

  const reserve = (name: string): void => {
    if (names.has(name))
      throw new PgQueueError('INVALID_NAME', `The step name "${name}" is used twice.`);
    names.add(name);
  };

  return {
    id: '1',
    idempotencyKey: `${fields.id ?? '1'}-test`,
    queue: 'test',
    attempt: 1,
    maxAttempts: 20,
    createdAt: new Date(),
    group: undefined,
    orderingKey: undefined,
    meta: {},
    signal: new AbortController().signal,
    payload,
    recorded,

    snooze: (wait: Duration): Snoozed => ({
      snoozedMs: (recorded.snoozedMs = duration()(wait, 'The duration of job.snooze')),
    }),
    fail: (error) => void (recorded.failure = { error }),
    progress: (value) => void recorded.progress.push(throughJson(value, 'The progress')),

    async completeWith<T>(work: (manager: never) => T | Promise<T>): Promise<T> {
      if (isCompleting) throw new PgQueueError('INVALID_STATE', 'completeWith was already called.');
      isCompleting = true;
      try {
        const result = await work(manager as never);
        recorded.completion = { result };
        return result;
      } catch (error) {
        recorded.failure = { error };
        throw error;
      }
    },

    async step<T>(name: string, work: (manager: never) => T | Promise<T>): Promise<T> {
      callback()(work, 'The second argument of job.step');
      reserve(name);
      try {
        if (!Object.hasOwn(recorded.steps, name)) {
          const result = await work(manager as never);
          recorded.steps[name] = throughJson(result, `The result of the step "${name}"`);
        }
        return recorded.steps[name] as T;
      } catch (error) {
        names.delete(name);
        throw error;
      }
    },

    // eslint-disable-next-line @typescript-eslint/require-await -- it rejects, as the real one does
    async sleep(name, wait) {
      reserve(name);
      recorded.sleeps[name] = duration()(wait, 'The duration of job.sleep');
    },

    inputs<Inputs>(): Promise<Inputs> {
      if (inputs) return Promise.resolve(inputs as Inputs);
      const message = 'The job has no inputs: it is in no flow, and createTestJob was given none.';
      return Promise.reject(new PgQueueError('INVALID_STATE', message));
    },

    ...fields,
  };
}

/** It may be handed on, compared and printed, but its methods cannot be called. */
const MISSING_MANAGER = new Proxy(
  {},
  {
    get(target, name): unknown {
      if (
        typeof name === 'symbol' ||
        name in target ||
        /^(then|toJSON|asymmetricMatch)$/.test(name)
      ) {
        return Reflect.get(target, name);
      }
      return () => {
        throw new PgQueueError(
          'DATABASE_UNAVAILABLE',
          `manager.${name} was called in a test without a database. Pass a mock as the option ` +
            'manager, or use PgQueueTestingModule.forRoot({ database: true }).',
        );
      };
    },
  },
);
