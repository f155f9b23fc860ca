import { AsyncResource } from 'node:async_hooks';
import { applySchema, PgQueueError } from '@pg-queue/common';
import { encodedTextOf } from '../../model/codec.js';
import type { Around, Handler } from '../../model/handler.js';
import type { BaseJob, Batch, Snoozed } from '../../model/job.js';
import type { StoredValues } from '../../store/codec/stored-values.js';
import { noteRepeat } from './repeated-calls.js';

type OpenJob = BaseJob & { payload: unknown };

/** What an invoker needs of its run. */
interface InvokedRun {
  onSuspend?: () => void;
  asyncContext?: AsyncResource;
  hasReturned: boolean;
  onReturn(): void;
  batchOf(jobs: readonly BaseJob[]): Batch;
}

/** Runs a handler on one job or a batch. For a batch, it gives the jobs' results, in order. */
export type Invoker = (jobs: OpenJob[], run: InvokedRun) => unknown;

export function payloadSchemaOf(
  { schema, topicSchemas }: Handler,
  job: BaseJob,
): Handler['schema'] {
  return schema ?? topicSchemas?.get(job.topic);
}

/**
 * Puts the `around` wrappers, outermost first, in front of a handler, and for a batch the schema check.
 * A single job's is left to the workflows, since a replay does not repeat it.
 */
export function createInvoker(handler: Handler, wrappers: readonly Around[]): Invoker {
  const { options } = handler;
  const subject = `The payload for "${handler.queue}"`;
  const check = async (job: OpenJob): Promise<OpenJob> => {
    const schema = payloadSchemaOf(handler, job);
    if (schema) job.payload = await applySchema(schema, job.payload, subject);
    return job;
  };

  let invoke: Invoker;
  if (options.batch) invoke = (jobs, run) => invokeBatch(handler, jobs, run, check);
  else invoke = (jobs) => handler.handle(jobs[0] as BaseJob);

  if (wrappers.length === 0) return invoke;
  return wrappers.reduceRight<Invoker>(
    (inner, around) => (jobs, run) => {
      const next = (): unknown => {
        // `onError` is called in the innermost context that the run has reached.
        run.asyncContext &&= new AsyncResource('PgQueueJob');
        return inner(jobs, run);
      };
      return invokeAround(around, next, jobs, options.batch && jobs);
    },
    untilSuspended(invoke),
  );
}

/** Decodes payloads before any wrapper sees them. A job whose payload cannot be decoded fails alone. */
export function withDecodedPayloads(invoke: Invoker, values: StoredValues): Invoker {
  const decode = (job: OpenJob): boolean => {
    const encoded = encodedTextOf(job.payload);
    if (!encoded) return true;
    try {
      job.payload = values.decode(encoded, 'The payload');
      return true;
    } catch (error) {
      job.payload = encoded;
      job.fail(error);
      return false;
    }
  };
  return (jobs, run) => {
    if (jobs.length === 1) return decode(jobs[0] as OpenJob) ? invoke(jobs, run) : undefined;
    const decoded = jobs.filter(decode);
    if (decoded.length === jobs.length) return invoke(jobs, run);
    if (decoded.length === 0) return undefined;
    return Promise.resolve(invoke(decoded, run)).then((results) =>
      jobs.map((job) => (results as unknown[])[decoded.indexOf(job)]),
    );
  };
}

/**
 * Once a wrapper has called `next`, the handler's outcome stands unless the wrapper throws or
 * snoozes. So one that only reports an error, or forgets to await, cannot complete a failed job.
 */
async function invokeAround(
  around: Around,
  inner: () => unknown,
  jobs: OpenJob[],
  batch: OpenJob[] | undefined,
): Promise<unknown> {
  let running: Promise<unknown> | undefined;
  let ended: Promise<unknown> | undefined;
  let payloads: unknown[] | undefined;
  const next = (): Promise<unknown> => {
    if (payloads) noteRepeat(jobs);
    // A schema and pipes replace the payload, and a second call must not give them their own output.
    payloads?.forEach((payload, index) => ((jobs[index] as OpenJob).payload = payload));
    payloads ??= jobs.map((job) => job.payload);
    running = Promise.resolve(inner());
    ended = running.catch(() => undefined);
    return running;
  };
  try {
    const returned = await around(jobs[0] as BaseJob, next, batch);
    const snoozedMs = (returned as Partial<Snoozed> | null)?.snoozedMs;
    if (snoozedMs === undefined && running) return await running;
    if (!batch) return returned;
    // A wrapper written for single jobs decides about the first, and the rest would complete unrun.
    if (snoozedMs === undefined) {
      if (isListFor(batch, returned)) return returned;
      throw new PgQueueError(
        'INVALID_STATE',
        '`around` did not call next for a batch. To skip a whole batch, return a list with a result for each job.',
      );
    }
    for (const job of batch) job.snooze(snoozedMs);
    return [];
  } finally {
    await ended;
  }
}

/** A job whose payload is rejected fails alone. A list as long as the batch holds its results. */
async function invokeBatch(
  handler: Handler,
  jobs: OpenJob[],
  run: InvokedRun,
  check: (job: OpenJob) => Promise<OpenJob>,
): Promise<unknown[]> {
  const checks = jobs.map((job) => check(job).catch((error: unknown) => job.fail(error)));
  const valid = (await Promise.all(checks)).filter((job) => job !== undefined);
  const returned =
    valid.length > 0 ? await handler.handle([...valid], run.batchOf(valid)) : undefined;
  if (!isListFor(valid, returned)) return [];
  const results = new Map(valid.map((job, index) => [job, returned[index]]));
  return jobs.map((job) => results.get(job));
}

function isListFor(jobs: readonly BaseJob[], returned: unknown): returned is unknown[] {
  return Array.isArray(returned) && returned.length === jobs.length;
}

/** A handler that sleeps never returns. To the wrappers around it, it returns nothing. */
function untilSuspended(invoke: Invoker): Invoker {
  return (jobs, run) =>
    new Promise((resolve, reject) => {
      let isSuspended = false;
      run.onSuspend = () => {
        isSuspended = true;
        resolve(undefined);
      };
      run.hasReturned = false;
      const returned = Promise.resolve(invoke(jobs, run));
      const note = (): void => {
        run.hasReturned = true;
        if (isSuspended) run.onReturn();
      };
      returned.then(note, note);
      returned.then(resolve, reject);
    });
}
