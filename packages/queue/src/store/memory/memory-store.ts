import { Subject } from 'rxjs';
import type { StoredOptions } from '../../model/enqueue-options.js';
import type { ErrorRecord } from '../../model/error-record.js';
import type { JobState } from '../../model/job.js';
import { Answers } from './answers.js';
import { Clock, realNow } from './clock.js';
import { type EndState, type MemoryJob, scopedKey } from './memory-job.js';

/** A folder's answers, in its `in-memory.ts`. It is called once for each store. */
export type MemoryPart = (store: MemoryStore) => void;

interface JobEvents {
  /** It has begun to wait for a message or for children. */
  park: [job: MemoryJob];
  /** It is about to be retried by hand. */
  retry: [job: MemoryJob];
  /** A new job has taken its unique key. */
  replace: [job: MemoryJob, successor: MemoryJob];
}

type Listeners = { [Event in keyof JobEvents]?: (...jobs: JobEvents[Event]) => void };

/** The jobs of a test without a database. It knows their states and ordering keys; parts add the rest. */
export class MemoryStore extends Answers {
  readonly clock = new Clock();
  /** What the SQL would send on one of the schema's own channels. */
  readonly signals$ = new Subject<[channel: string, text: string]>();
  private readonly tables: Map<unknown, unknown>[] = [];
  /** All of them, oldest first. */
  readonly jobs = this.table<string, MemoryJob>();
  private readonly live = this.table<string, MemoryJob>();
  private readonly lines = this.table<string, Set<MemoryJob>>();
  private readonly endHooks: ((job: MemoryJob) => void)[] = [];
  private readonly describers: ((job: MemoryJob) => object)[] = [];
  private readonly byKey = this.table<string, MemoryJob[]>();
  private readonly listeners: Listeners = {};
  private lastId = 0;

  /** A map for a part's own data, which `clear` empties. */
  table<Key, Value>(): Map<Key, Value> {
    const table = new Map<Key, Value>();
    this.tables.push(table);
    return table;
  }

  /** Calls `hook` for each job that has completed, died or been cancelled, as end-jobs.sql would. */
  onEnd(hook: (job: MemoryJob) => void, { isFirst = false } = {}): void {
    this.endHooks[isFirst ? 'unshift' : 'push'](hook);
  }

  on<Event extends keyof JobEvents>(event: Event, listener: Listeners[Event]): void {
    this.listeners[event] = listener;
  }

  tell<Event extends keyof JobEvents>(event: Event, ...jobs: JobEvents[Event]): void {
    this.listeners[event]?.(...jobs);
  }

  /** Adds what `describer` gives to a job's details, as get-job.sql would. */
  onDescribe(describer: (job: MemoryJob) => object): void {
    this.describers.push(describer);
  }

  detailsOf(job: MemoryJob): object {
    const [head = job] = job.phase === 'open' ? (this.lineOf(job) ?? []) : [];
    const own = head === job ? {} : { blockedBy: [this.blocker('orderingKey', head)] };
    return Object.assign(own, ...this.describers.map((describe) => describe(job))) as object;
  }

  blocker(reason: string, job: MemoryJob): object {
    return { reason, id: job.id, queue: job.queue, state: this.stateOf(job) };
  }

  /** The kept jobs that have or had the same unique key, oldest first. */
  withKeyOf({ queue, options }: Pick<MemoryJob, 'queue' | 'options'>): MemoryJob[] {
    if (!options.dedupe_key?.startsWith('u')) return [];
    const key = scopedKey(queue, options, options.dedupe_key);
    const jobs = this.byKey.get(key) ?? [];
    this.byKey.set(key, jobs);
    return jobs;
  }

  /** The new job is held until it is opened. */
  insert(queue: string, payloadJson: string, options: StoredOptions): MemoryJob {
    const job: MemoryJob = {
      ...{ queue, payloadJson, options },
      id: String(++this.lastId),
      createdAt: realNow(),
      runAt: this.startOf(options),
      attempt: 0,
      phase: 'held',
    };
    this.jobs.set(job.id, job);
    this.live.set(job.id, job);
    this.withKeyOf(job).push(job);
    return job;
  }

  /** When a job that is enqueued now with these options is due. */
  startOf({ run_at, delay_ms = 0 }: StoredOptions): number {
    const { clock } = this;
    return run_at ? Math.max(clock.now, clock.fromApp(run_at)) : clock.now + delay_ms;
  }

  /** Lets a held job wait its turn, at the back of its ordering key's line if it has one. */
  open(job: MemoryJob): void {
    this.lineOf(job)?.add(job);
    this.update(job, { phase: 'open' });
  }

  /** The same at the front. */
  openFirst(job: MemoryJob): void {
    const line = this.lineOf(job);
    const others = [...(line ?? [])];
    line?.clear();
    this.open(job);
    for (const other of others) line?.add(other);
  }

  /** Changes a job, and tells whoever watches it. */
  update(job: MemoryJob, changes: Partial<MemoryJob>): void {
    Object.assign(job, changes);
    if (changes.phase === 'running') job.startedAt = this.clock.now;
    if (job.watched) this.signals$.next(['job', job.id]);
  }

  /** The one way a job ends. */
  end(job: MemoryJob, phase: EndState, changes?: Partial<MemoryJob>): void {
    if (!this.live.delete(job.id)) return;
    this.update(job, { ...changes, phase, isParked: false, endedAt: this.clock.now });
    const line = this.lineOf(job);
    line?.delete(job);
    const [next] = line ?? [];
    if (next) this.update(next, {});
    for (const hook of this.endHooks) hook(job);
  }

  /** Gives a job that has ended fresh attempts. */
  revive(job: MemoryJob): void {
    const unset = {
      progressJson: undefined,
      startedAt: undefined,
      endedAt: undefined,
      follower: undefined,
    };
    Object.assign(job, unset, { attempt: 0, runAt: this.clock.now });
    this.live.set(job.id, job);
    this.open(job);
  }

  /** Deletes a job that has ended. */
  remove(job: MemoryJob): void {
    this.jobs.delete(job.id);
    const sameKey = this.withKeyOf(job);
    sameKey.splice(sameKey.indexOf(job), 1);
  }

  noteError(job: MemoryJob, error: ErrorRecord): void {
    job.error = error.message;
    (job.errors ??= []).push({ ...error, attempt: job.attempt, at: this.clock.now });
  }

  hasEnded(job: MemoryJob): boolean {
    return !this.live.has(job.id);
  }

  /** The job that an attempt may write to. No process dies here, so a running job has one owner. */
  running(id: string | number | null): MemoryJob | undefined {
    const job = this.jobs.get(String(id));
    return job?.phase === 'running' ? job : undefined;
  }

  stateOf(job: MemoryJob): JobState {
    if (job.phase === 'held') return 'blocked';
    if (job.phase !== 'open') return job.phase;
    const [head = job] = this.lineOf(job) ?? [];
    if (head !== job) return 'blocked';
    if (job.runAt <= this.clock.now) return 'ready';
    return job.isParked ? 'blocked' : 'scheduled';
  }

  /** A queue's jobs that may start, in the order of claiming. */
  ready(queue: string): MemoryJob[] {
    return [...this.live.values()]
      .filter((job) => job.queue === queue && this.stateOf(job) === 'ready')
      .sort((a, b) => (a.options.priority ?? 0) - (b.options.priority ?? 0) || a.runAt - b.runAt);
  }

  clear(): void {
    const jobs = [...this.jobs.values()];
    for (const table of this.tables) table.clear();
    for (const job of jobs) this.update(job, {});
  }

  private lineOf({ queue, options }: MemoryJob): Set<MemoryJob> | undefined {
    if (options.ordering_key === undefined) return undefined;
    const key = scopedKey(queue, options, options.ordering_key);
    const line = this.lines.get(key) ?? new Set();
    this.lines.set(key, line);
    return line;
  }
}
