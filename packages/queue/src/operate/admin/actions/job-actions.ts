import {
  abortSignal,
  callback,
  encodeJson,
  type Executor,
  invalidOption,
  PgQueueError,
  unchecked,
} from '@pg-queue/common';
import { checkSchemas } from '../../../enqueue/job-drafter.js';
import {
  JOB_RULES,
  type JobOptions,
  type StoredOptions,
  storedOptions,
} from '../../../model/enqueue-options.js';
import type { JobRef } from '../../../model/job-ref.js';
import { JOB_STATES, type JobState } from '../../../model/job.js';
import { queueOf, schemaOf } from '../../../model/queue-definition.js';
import { type QueueDatabase, timeoutFor } from '../../../store/calls/queue-database.js';
import { findJobId } from '../../../store/job/find-job.js';
import { type Matches, matchJobs, type Search } from '../search/calls.js';
import { changeJobs, type Changes, eraseResults, type Refusal, updateJob } from './calls.js';

/** What `update` changes. Whatever is left out stays. */
export interface JobChanges extends Pick<JobOptions, 'delay' | 'runAt' | 'priority'> {
  payload?: unknown;
}

/** As update_job takes them. */
interface CheckedChanges {
  payload: string | null;
  changes: StoredOptions;
}

const { delay, runAt, priority } = JOB_RULES;
const RULES = { delay, runAt, priority, payload: unchecked };

/** A payload is held to a schema if the job is named by its queue's definition. */
export async function checkChanges(
  job: JobRef,
  given: JobChanges,
  maxBytes: number,
): Promise<CheckedChanges> {
  const changes = storedOptions(given, RULES as unknown as typeof JOB_RULES, 'update');
  if (given.payload === undefined) {
    if (changes) return { payload: null, changes };
    throw invalidOption('The changes of update', 'a payload, delay, runAt or priority', undefined);
  }
  const json = encodeJson(given.payload, { subject: 'The payload of update', maxBytes });
  if (typeof job !== 'string') {
    await checkSchemas([
      { json, queue: queueOf(job.queue), schema: schemaOf(job.queue), options: undefined },
    ]);
  }
  return { payload: json, changes: changes ?? {} };
}

/** The numbers in typed JSON that JavaScript would read with other digits. */
export function roundedNumbers(json: string): string[] {
  const digitsOf = (number: string): string =>
    number.replace(/e.*|[-.]/gi, '').replace(/^0+|0+$/g, '');
  const numbers =
    json
      .replace(/\\./g, '')
      .replace(/"[^"]*"/g, '')
      .match(/-?\d[\d.e+-]*/gi) ?? [];
  return numbers.filter((number) => digitsOf(number) !== digitsOf(String(Number(number))));
}

/** Options of an action on many jobs. */
export interface BulkOptions {
  /** Called after each chunk, with how many jobs have changed so far. */
  onProgress?: (changed: number) => void;
  /** Stops after the chunk under way. The call then resolves to the count so far. */
  signal?: AbortSignal;
}

export const BULK_RULES = {
  onProgress: callback<(changed: number) => void>(),
  signal: abortSignal,
};

/** What an action on many jobs did. */
export interface BulkReport {
  changed: number;
  /** How many jobs were refused, by the reason in words. */
  passedOver: Record<string, number>;
}

type Action = 'retry' | 'cancel' | 'delete' | 'erase';

/** What must hold for a change, beyond the jobs' states. See change_jobs. */
interface Conditions {
  stamps?: Record<string, string>;
  isLaterChunk?: boolean;
  payload?: string | null;
  via?: Executor;
}

/** The same for one job. */
export type OneChange = Pick<Conditions, 'payload' | 'via'> & { stamp?: string };

const REFUSALS: Record<Refusal, string> = {
  changed: 'it has changed since it was read. Look at it again',
  completed: 'it has completed. Enqueue a new job to do the work again',
  compensated:
    'its steps are compensated, or those of a job that it is a child of. Enqueue a new job to do the work again',
  flow: 'it was cancelled in a flow, along with the jobs after it. Enqueue the flow again',
  stopping: 'it was cancelled and its handler has not ended yet. Try again when it has',
  running: 'it is running. Cancel it first',
  unique: 'another job with its unique key is waiting or running',
  undoing: 'it has steps to undo. Let it run, or retry it. To give that up, cancel it first',
  children: 'it waits until the children of the job that it undoes have ended',
  ended: 'it has ended, so it has no start to change. Retry it first',
};

function refusal(action: string, id: string, reason: Refusal): PgQueueError {
  return new PgQueueError('INVALID_STATE', `Cannot ${action} job ${id}: ${REFUSALS[reason]}.`);
}

function addTo(report: BulkReport, { changed, refused }: Changes): BulkReport {
  report.changed += changed;
  for (const reason of Object.values(refused)) {
    report.passedOver[REFUSALS[reason]] = (report.passedOver[REFUSALS[reason]] ?? 0) + 1;
  }
  return report;
}

const CHUNK = 500;
/** A chunk's payloads are copied, and each may be megabytes. */
const CHUNK_TIMEOUT_MS = 120_000;

/** Updates, retries, cancels and deletes jobs, one at a time or by filter. */
export class JobActions {
  constructor(private readonly database: QueueDatabase) {}

  async one(action: Action, job: JobRef, { stamp, ...rest }: OneChange): Promise<boolean> {
    const id = await findJobId(this.database, job, rest.via);
    if (id === null) return false;
    const stamps = stamp === undefined ? {} : { [id]: stamp };
    const { changed, refused } = await this.change(action, [id], JOB_STATES, { stamps, ...rest });
    const reason = refused[id];
    if (reason === undefined) return changed > 0;
    throw refusal(action, id, reason);
  }

  async update(job: JobRef, checked: CheckedChanges, { stamp, via }: OneChange): Promise<boolean> {
    const id = await findJobId(this.database, job, via);
    if (id === null) return false;
    const timeoutMs = timeoutFor(checked.payload?.length ?? 0);
    const reply = await this.database.call(
      updateJob,
      { id, ...checked, stamp },
      { via, timeoutMs },
    );
    if (reply === null || reply === 'updated') return reply !== null;
    throw refusal('update', id, reply);
  }

  async chosen(action: Action, stamps: Record<string, string>): Promise<BulkReport> {
    const changes = await this.change(action, Object.keys(stamps), JOB_STATES, { stamps });
    return addTo({ changed: 0, passedOver: {} }, changes);
  }

  /**
   * Works in chunks that each commit, and passes over the jobs that `one` would refuse. It ends
   * because its cursor only moves on: a job that dies again keeps its id, which is then behind it.
   */
  async many(
    action: Action,
    states: readonly JobState[],
    { onProgress, signal, lastId, ...filter }: Omit<Search['filter'], 'states'> & BulkOptions,
  ): Promise<BulkReport> {
    const report: BulkReport = { changed: 0, passedOver: {} };
    const chunks: string[][] = [];
    let hasDependents = false;
    let last: Matches | undefined;
    while (last?.next !== null && !signal?.aborted) {
      last = await this.database.call(matchJobs, {
        // Oldest first, so that retried jobs of one ordering key keep their order.
        filter: { ...filter, states, lastId, oldestFirst: true },
        cursor: last?.next ?? null,
        limit: CHUNK,
      });
      lastId ??= last.lastId;
      if (last.ids.length > 0) chunks.push(last.ids);
      // Stopping a job cancels those that depend on it, which would then no longer match. So find all first.
      hasDependents ||= action !== 'retry' && last.linked.length > 0;
      if (hasDependents && last.next !== null) continue;
      for (const [index, ids] of chunks.splice(0).entries()) {
        if (index > 0) onProgress?.(report.changed);
        if (index > 0 && signal?.aborted) return report;
        addTo(report, await this.change(action, ids, states, { isLaterChunk: index > 0 }));
      }
      onProgress?.(report.changed);
    }
    // The results of jobs that are gone keep only their tags, so no other filter could select them.
    const { tag, ...others } = filter;
    if (action === 'erase' && tag && Object.keys(others).length === 0 && !signal?.aborted)
      await this.database.call(eraseResults, { ids: [], tag });
    return report;
  }

  private async change(
    action: Action,
    ids: readonly string[],
    states: readonly JobState[],
    conditions: Conditions,
  ): Promise<Changes> {
    const { stamps = {}, isLaterChunk = false, payload = null, via } = conditions;
    const changes = await this.database.call(
      changeJobs,
      { action, ids, states, stamps, isLaterChunk, payload },
      { via, timeoutMs: ids.length > 1 ? CHUNK_TIMEOUT_MS : timeoutFor(payload?.length ?? 0) },
    );
    for (const id of changes.busy) {
      const again = await this.change(action, [id], states, conditions);
      changes.changed += again.changed;
      Object.assign(changes.refused, again.refused);
    }
    return changes;
  }
}
