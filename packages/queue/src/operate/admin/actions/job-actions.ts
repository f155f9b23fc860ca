import { abortSignal, callback, PgQueueError } from '@pg-queue/common';
import { isJobId } from '../../../model/job-id.js';
import { JOB_STATES, type JobState } from '../../../model/job.js';
import type { QueueDatabase } from '../../../store/calls/queue-database.js';
import { type Matches, matchJobs } from '../search/calls.js';
import type { JobFilter } from '../search/job-filter.js';
import { changeJobs, type Changes, type Refusal } from './calls.js';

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

type Action = 'retry' | 'cancel' | 'delete';

const REFUSALS: Record<Refusal, string> = {
  completed: 'it has completed. Enqueue a new job to do the work again',
  flow: 'it was cancelled in a flow, along with the jobs after it. Enqueue the flow again',
  stopping: 'it was cancelled and its handler has not ended yet. Try again when it has',
  running: 'it is running. Cancel it first',
  unique: 'another job with its unique key is waiting or running',
};

const CHUNK = 500;
/** A chunk's payloads are copied, and each may be megabytes. */
const CHUNK_TIMEOUT_MS = 120_000;

/** Retries, cancels and deletes jobs, by id or by filter. */
export class JobActions {
  constructor(private readonly database: QueueDatabase) {}

  async one(action: Action, id: string): Promise<boolean> {
    if (!isJobId(id)) return false;
    const { changed, refused } = await this.change(action, [id], JOB_STATES);
    const reason = refused[id];
    if (reason === undefined) return changed > 0;
    throw new PgQueueError('INVALID_STATE', `Cannot ${action} job ${id}: ${REFUSALS[reason]}.`);
  }

  /**
   * Works in chunks that each commit, and passes over the jobs that `one` would refuse. It ends
   * because its cursor only moves on: a job that dies again keeps its id, which is then behind it.
   */
  async many(
    action: Action,
    states: readonly JobState[],
    { onProgress, signal, ...filter }: JobFilter & BulkOptions,
  ): Promise<number> {
    let changed = 0;
    let last: Matches | undefined;
    let lastId: string | undefined;
    while (last?.next !== null && !signal?.aborted) {
      last = await this.database.call(matchJobs, {
        // Oldest first, so that retried jobs of one ordering key keep their order.
        filter: { ...filter, states, lastId, oldestFirst: true },
        cursor: last?.next ?? null,
        limit: CHUNK,
      });
      lastId ??= last.lastId;
      if (last.ids.length > 0) changed += (await this.change(action, last.ids, states)).changed;
      onProgress?.(changed);
    }
    return changed;
  }

  private async change(
    action: Action,
    ids: readonly string[],
    states: readonly JobState[],
  ): Promise<Changes> {
    const changes = await this.database.call(
      changeJobs,
      { action, ids, states },
      { timeoutMs: ids.length > 1 ? CHUNK_TIMEOUT_MS : undefined },
    );
    for (const id of changes.busy) {
      const again = await this.change(action, [id], states);
      changes.changed += again.changed;
      Object.assign(changes.refused, again.refused);
    }
    return changes;
  }
}
