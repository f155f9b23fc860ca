import { isDeepStrictEqual } from 'node:util';
import { distinctUntilChanged, map, type Observable, startWith, Subject, takeWhile } from 'rxjs';
import { PgQueueError } from '@pg-queue/common';
import type { Draft, Enqueued, FlowDraftNode, JobState, JobUpdate } from '@pg-queue/queue';
import type { EnqueuedJob } from './test-runtime.js';

/** A job that a test without a database has enqueued. */
export interface RecordedJob extends Omit<EnqueuedJob, 'state' | 'payload'> {
  draft: Draft;
  createdAt: Date;
  /** While it has none, it waits. */
  phase?: 'running' | 'completed' | 'dead';
  /** In a flow, the jobs that it comes after, by name. */
  after?: Map<string, RecordedJob>;
  /** Kept from one attempt to the next. */
  steps: Record<string, unknown>;
  progress?: unknown;
  result?: unknown;
  error?: string;
}

/** The list of those jobs. It knows no keys, limits or transactions. */
export class RecordedJobs {
  readonly byId = new Map<string, RecordedJob>();
  /** Fired by whoever changes a job. */
  readonly changed$ = new Subject<void>();
  private lastId = 0;

  /** Records the jobs of one call. */
  add(drafts: readonly Draft[]): Enqueued[] {
    const jobs = drafts.map((draft) => recordOf(String(++this.lastId), draft));
    for (const job of jobs) {
      this.byId.set(job.id, job);
      const parents = nodeOf(job)?.parents.map((place) => jobs[place] as RecordedJob);
      job.after = parents && new Map(parents.map((one) => [nodeOf(one)?.name as string, one]));
    }
    return jobs.map(({ id }) => ({ id, duplicate: false }));
  }

  get(id: string): RecordedJob {
    const job = this.byId.get(id);
    if (!job) throw new PgQueueError('JOB_NOT_FOUND', `There is no job ${id}.`);
    return job;
  }

  watch(id: string): Observable<JobUpdate> {
    return this.changed$.pipe(
      startWith(undefined),
      map((): JobUpdate => {
        const job = this.get(id);
        const { attempt, progress, result, error } = job;
        return { id, state: stateOf(job), attempt, progress, result, error };
      }),
      distinctUntilChanged<JobUpdate>(isDeepStrictEqual),
      takeWhile(({ state }) => state !== 'completed' && state !== 'dead', true),
    );
  }

  clear(): void {
    this.byId.clear();
    this.changed$.next();
  }
}

function recordOf(id: string, draft: Draft): RecordedJob {
  const { queue, options = {} } = draft;
  return {
    id,
    queue,
    draft,
    attempt: 0,
    priority: options.priority ?? 0,
    group: options.group_key ?? null,
    orderingKey: options.ordering_key ?? null,
    meta: options.meta ?? {},
    createdAt: new Date(),
    runAt: new Date(options.run_at ?? Date.now() + (options.delay_ms ?? 0)),
    steps: {},
  };
}

export function stateOf({ phase, after, runAt }: RecordedJob): JobState {
  if (phase) return phase;
  if (after && [...after.values()].some((parent) => parent.phase !== 'completed')) return 'blocked';
  return runAt.getTime() > Date.now() ? 'scheduled' : 'ready';
}

function nodeOf({ draft }: RecordedJob): FlowDraftNode | undefined {
  return draft.featureOptions as FlowDraftNode | undefined;
}
