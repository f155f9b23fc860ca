import { AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  defer,
  distinctUntilChanged,
  map,
  Observable,
  ReplaySubject,
  type Subscriber,
  switchMap,
  takeUntil,
} from 'rxjs';
import {
  describeFailure,
  type Logger,
  Loop,
  parseJson,
  performance,
  PgQueueError,
} from '@pg-queue/common';
import { guarded } from '@pg-queue/notifier';
import { isEncodedJson, undecodable } from '../../model/codec.js';
import { describeJobRef, isJobId, type JobRef } from '../../model/job-ref.js';
import type { ChildCounts, JobState } from '../../model/job.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import { findJobId } from '../../store/job/find-job.js';
import type { Signals } from '../../store/signals/signals.js';
import { type Seen, watchJobs } from './calls.js';

/** Where a watched job stands. */
export interface JobUpdate<Result = unknown> {
  id: string;
  state: JobState;
  attempt: number;
  /** The last value given to `job.progress`. */
  progress?: unknown;
  /** Once completed, what the handler returned. */
  result?: Result;
  /** The last failed attempt's message or, once completed, why the result could not be stored. */
  error?: string;
  /** Set once it has made children. */
  children?: ChildCounts;
}

const IDS_PER_LOOK = 1000;
/** The wait before asking again for a job that was locked. */
const LOCKED_RETRY_MS = 10;
/**
 * Nest answers 500 if an `@Sse` stream fails before its headers have gone, which is a timer's tick
 * after it began. A browser then never reconnects. So streams fail this much later.
 */
const HEADERS_MS = 20;

function hasEnded(state: JobState): boolean {
  return state === 'completed' || state === 'dead' || state === 'cancelled';
}

/**
 * Follows jobs for any number of callers with one statement at a time. It looks at a job when a
 * notification names it, and at all of them on each poll, in case one was missed.
 */
export class JobWatcher {
  readonly loop: Loop;
  private readonly watchers = new Map<string, Set<Subscriber<Seen>>>();
  private readonly changed = new Set<string>();
  // One statement serves many callers, so it must not run in the ambient transaction of one of
  // them.
  private readonly context = new AsyncResource('PgQueueWatch');
  private readonly streamsEnd = new ReplaySubject<void>(1);
  private nextPollAt = 0;
  private lockedRounds = 0;
  private isClosed = false;

  constructor(
    private readonly database: QueueDatabase,
    private readonly signals: Signals,
    private readonly logger: Logger,
    private readonly withGroup: (job: JobRef) => Promise<JobRef>,
  ) {
    this.loop = new Loop({ name: 'Watching jobs', logger, retryMs: 250, run: () => this.look() });
    signals.on('job').subscribe((ids) => this.noteChanges(ids.split(',')));
    signals.gap$.subscribe(() => this.noteChanges(this.watchers.keys()));
  }

  /** Like `watch`, for the app. It fails at `endStreams`, since completing would say that the job has ended. */
  stream(job: JobRef): Observable<JobUpdate> {
    const failure = this.streamsEnd.pipe(
      switchMap(() => sleep(HEADERS_MS).then(() => Promise.reject(closed()))),
    );
    return guarded(this.watch(job).pipe(takeUntil(failure)), (error, update) => {
      const payload = [update?.progress, update?.result];
      this.logger.error(describeFailure('A subscriber of watch failed', error, { payload }));
    });
  }

  endStreams(): void {
    this.streamsEnd.next();
  }

  /** A key is looked up once for each subscriber, which then follows that one job. */
  watch(job: JobRef): Observable<JobUpdate> {
    if (typeof job === 'string') return this.watchId(job);
    // The group is that of the caller's context, whoever subscribes later.
    const find = AsyncResource.bind(async () =>
      findJobId(this.database, await this.withGroup(job)),
    );
    return defer(find).pipe(
      switchMap((id) => {
        if (id === null) throw notFound(job);
        return this.watchId(id);
      }),
    );
  }

  private watchId(id: string): Observable<JobUpdate> {
    return new Observable<Seen>((subscriber) => {
      if (!isJobId(id)) throw notFound(id);
      if (this.isClosed) throw closed();
      const subscribers = this.watchers.get(id) ?? new Set();
      this.watchers.set(id, subscribers.add(subscriber));
      this.noteChanges([id]);
      return () => {
        subscribers.delete(subscriber);
        if (subscribers.size === 0) this.watchers.delete(id);
      };
    }).pipe(
      distinctUntilChanged(
        (a, b) =>
          a.state === b.state &&
          a.attempt === b.attempt &&
          a.progressJson === b.progressJson &&
          a.children === b.children,
      ),
      map(toUpdate),
    );
  }

  close(): void {
    this.isClosed = true;
    for (const subscribers of [...this.watchers.values()]) {
      for (const subscriber of [...subscribers]) subscriber.error(closed());
    }
  }

  private noteChanges(ids: Iterable<string>): void {
    for (const id of ids) if (this.watchers.has(id)) this.changed.add(id);
    if (this.changed.size > 0) this.context.runInAsyncScope(() => this.loop.trigger());
  }

  private async look(): Promise<number> {
    if (performance.now() >= this.nextPollAt) {
      for (const id of this.watchers.keys()) this.changed.add(id);
      this.nextPollAt = performance.now() + this.signals.pollMs;
    }
    const ids = [...this.changed];
    this.changed.clear();
    let anyLocked = false;
    try {
      for (let start = 0; start < ids.length; start += IDS_PER_LOOK) {
        anyLocked = (await this.lookAt(ids.slice(start, start + IDS_PER_LOOK))) || anyLocked;
      }
    } catch (error) {
      this.nextPollAt = 0;
      throw error;
    }
    this.lockedRounds = anyLocked ? this.lockedRounds + 1 : 0;
    // With nobody waiting there is no timer, which would keep alive a process whose boot has failed.
    if (this.watchers.size === 0) return Infinity;
    const untilPoll = Math.max(1, this.nextPollAt - performance.now());
    return anyLocked ? Math.min(untilPoll, LOCKED_RETRY_MS * this.lockedRounds) : untilPoll;
  }

  /** Says whether any of the jobs was locked, and so is not yet marked as watched. */
  private async lookAt(ids: string[]): Promise<boolean> {
    // Whoever subscribes from here on gets a look of their own, made after their job was committed.
    const asked = ids.map((id) => [id, [...(this.watchers.get(id) ?? [])]] as const);
    const { seen: rows, next } = await this.database.call(watchJobs, { ids });
    const seenById = new Map(rows.map((seen) => [seen.id, seen]));
    for (const [id, subscribers] of asked) {
      if (next !== undefined && BigInt(id) >= BigInt(next)) {
        this.noteChanges([id]);
        continue;
      }
      const seen = seenById.get(id);
      if (seen?.watched === false) this.changed.add(id);
      for (const subscriber of subscribers) {
        if (!seen) subscriber.error(notFound(id));
        else subscriber.next(seen);
        if (seen && hasEnded(seen.state)) subscriber.complete();
      }
    }
    return rows.some((seen) => !seen.watched);
  }
}

function toUpdate({
  id,
  state,
  attempt,
  progressJson: progress,
  resultJson: result,
  resultError,
  error,
  children,
}: Seen): JobUpdate {
  const update: JobUpdate = { id, state, attempt };
  const message = state === 'completed' ? resultError : error;
  if (isEncodedJson(result)) throw undecodable(`The result of job ${id}`);
  // Progress is advisory, so a wait for the result goes on without it.
  if (progress !== null && !isEncodedJson(progress)) update.progress = parseJson(progress);
  if (result !== null) update.result = parseJson(result);
  if (message !== null) update.error = message;
  if (children !== null) update.children = parseJson(children) as ChildCounts;
  return update;
}

function notFound(job: JobRef): PgQueueError {
  return new PgQueueError(
    'JOB_NOT_FOUND',
    `There is no ${describeJobRef(job)}. Its enqueue has not committed, it was deleted, or its keepFor has passed.`,
  );
}

function closed(): PgQueueError {
  return new PgQueueError('CLOSED', 'The app shut down while waiting for the job, which goes on.');
}
