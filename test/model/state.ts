import { type Call, type Limits, type NewJob, type Queue, SLOTS } from './operations.js';

export type Key = 'unique' | 'debounce' | 'throttle' | 'orderingKey';
export type Options = Omit<NewJob, 'after'>;

export interface Job extends Options {
  queue: Queue;
  payload: string;
  state: 'waiting' | 'running' | 'completed' | 'dead' | 'cancelled' | 'deleted';
  attempt: number;
  dueAt: number;
  /** How often it has started. */
  runs: number;
  crashes?: number;
  /** The `maxAttempts` of the handler that last took it. */
  handlerAttempts?: number;
  /** It joined its ordering key between these two times. Jobs that overlap have no fixed order. */
  joined: [from: number, to: number];
  /** It holds its ordering key. */
  isHead?: boolean;
  /** It runs on, although it was cancelled or another job has taken its unique key. */
  isCancelled?: boolean;
  isReplaced?: boolean;
  keyHeldUntil?: number;
  /** Set for each job of a flow. */
  after?: Job[];
  flow?: string;
  /** How it first ended, which is what its parent is told. */
  outcome?: string;
  /** None of its siblings had failed when it did. */
  isFirstFailure?: boolean;
  wasDead?: boolean;
  /** A deleted job may have completed. */
  hasCompleted?: boolean;
  /** What its handler has been told by its steps and waits, and the wait that has no answer yet. */
  told: unknown[];
  wait?: Wait;
  /** Its last answer, if that was a timeout or a child's failure. A retry by hand asks again. */
  badNews?: Wait;
  /** It is due as soon as its wait has an answer. */
  isParked?: boolean;
  children: Job[];
  unread: Message[];
  /** The message that its run was started with. It is that run's, even if the job is then replaced. */
  inHand?: Message;
  hasReceived?: boolean;
  messageKeys: string[];
  /** The result of its step that has a compensation. */
  reserved?: string;
  undoes?: Job;
  /** Its compensation succeeded although it was cancelled, so a retry has nothing left to run. */
  hasUndone?: boolean;
  parent?: Job;
  /** It or a job above it is undone, so it can never run again. */
  isUndone?: boolean;
  expiresAt: number;
}

interface Wait {
  do: Call['do'];
  until: number;
  children?: Job[];
  failFast?: boolean;
}

export interface Message {
  message: string;
  unique?: string;
  sentAt: number;
  /** The job to make if none can receive it, and how many in a row have ended without receiving any. */
  orEnqueue?: NewJob;
  misses?: number;
}

export const isLive = (job: Job): boolean => job.state === 'waiting' || job.state === 'running';
/** With `unique.for`, a job that is cancelled while it runs does not free its key. */
export const keepsKey = (job: Job): boolean =>
  Boolean(job.isCancelled && job.hold && !job.isReplaced);
export const hasSteps = (job: Job): boolean => job.told.length > 0 || job.wait !== undefined;
const inScope = (a: Options, b: Options): boolean => a.queue === b.queue && a.group === b.group;
export const share = (key: Key, a: Options, b: Options): boolean =>
  a[key] !== undefined && a[key] === b[key] && inScope(a, b);
export const scope = (queue: Queue = 'p', group = ''): string => `${queue}/${group}`;

/** What the model knows, and what follows from that for each job. `Model` changes it. */
export class State {
  jobs: Job[] = [];
  /** In hours. It also ticks with each change, and so gives their order. */
  now = 0;
  /** When the operation under way began. In a transaction, that is long before it takes effect. */
  began = 0;
  pausedUntil: Record<string, number> = {};
  limits: Record<string, Limits> = {};
  slots = { ...SLOTS };
  /** The handlers that are stopped, as `queue/handler`. */
  stopped: string[] = [];
  /** Those that count against a rate limit, by scope. Every window is shorter than an hour. */
  starts: Record<string, number> = {};
  /** For a second, a new limit may go on counting the jobs that ran before it. */
  mayCountLate = false;
  throttles: { job: Job; until: number }[] = [];
  /** The unique keys that an open transaction has taken. No job is made with one until it closes. */
  takenKeys: Options[] = [];

  find(name: string | number): Job | undefined {
    return this.jobs.find((job) => job.name === name);
  }

  /** The states that it may be in. There are two while its ordering key's order is open. */
  statesOf(job: Job): string[] {
    if (job.state !== 'waiting') return [job.isCancelled && isLive(job) ? 'cancelled' : job.state];
    if (this.waitsFor(job).length > 0) return ['blocked'];
    const state = job.dueAt <= this.now ? 'ready' : job.isParked ? 'blocked' : 'scheduled';
    return this.rivalsOf(job).length > 0 ? [state, 'blocked'] : [state];
  }

  /** The jobs that keep it from starting. */
  waitsFor(job: Job): Job[] {
    const predecessor = this.predecessorOf(job);
    return [
      ...(job.after ?? []).filter((earlier) => !earlier.hasCompleted),
      ...(predecessor ? [predecessor] : []),
      ...(job.undoes?.children.filter((child) => this.isBusy(child)) ?? []),
      ...this.lineOf(job).filter((other) => this.isAhead(other, job)),
    ];
  }

  /** Whether nothing of its own or of its group keeps it from starting. */
  isEligible(job: Job): boolean {
    const { queue, group } = job;
    if (job.state !== 'waiting' || job.dueAt > this.now || this.waitsFor(job).length > 0)
      return false;
    if (this.isOutdated(job) || !this.handlerOf(job)) return false;
    if (!group) return true;
    const { groupConcurrency, groupRateLimit } = this.limitsOf(job);
    return (
      this.hasRoom(scope(queue, group), groupRateLimit) &&
      this.running(queue).filter((other) => other.group === group).length <
        (groupConcurrency ?? Infinity)
    );
  }

  /** A debounced job that waits to run again gives way to a newer one, once a worker has seen that. */
  isOutdated(job: Job): boolean {
    const isWaiting = job.state === 'waiting' && job.runs > 0 && !hasSteps(job);
    return Boolean(isWaiting && job.debounce && this.lineOf(job).length > 0);
  }

  hasFreeSlot(queue: Queue): boolean {
    return this.running(queue).length < this.slots[queue];
  }

  mayStart(job: Job): boolean {
    const { globalConcurrency, rateLimit } = this.limitsOf(job);
    return (
      this.isEligible(job) &&
      this.hasRoom(scope(job.queue), rateLimit) &&
      this.running(job.queue).length <
        Math.min(this.slots[job.queue], globalConcurrency ?? Infinity)
    );
  }

  /** The other jobs that may be the first of its ordering key. */
  rivalsOf(job: Job): Job[] {
    const line = this.lineOf(job);
    return line.filter((other) => ![job, ...line].some((first) => this.isAhead(first, other)));
  }

  running(queue?: Queue): Job[] {
    return this.jobs.filter((job) => job.state === 'running' && job.queue === (queue ?? job.queue));
  }

  holderOf(job: Options): Job | undefined {
    return this.jobs.find(
      (other) =>
        share('unique', job, other) &&
        isLive(other) &&
        !(other.isCancelled || other.isReplaced || other.undoes),
    );
  }

  /** The job that gets a message for this key. One that is stopping passes it on when its handler ends. */
  takerOf(job: Options): Job | undefined {
    return (
      this.holderOf(job) ?? this.jobs.find((one) => share('unique', job, one) && keepsKey(one))
    );
  }

  protected handlerOf({ queue, kind }: Job): string | undefined {
    const fitting = kind === 'fixed' || kind === 'made' ? [kind, 'rest'] : ['rest'];
    return fitting.find((handler) => !this.stopped.includes(scope(queue, handler)));
  }

  protected undoOf(job: Job): Job | undefined {
    return this.jobs.find((other) => other.undoes === job);
  }

  /** To its parent, a child has ended only once it is undone. */
  protected isBusy(child: Job): boolean {
    return !(this.undoOf(child) ?? child).outcome;
  }

  private hasRoom(name: string, rateLimit?: number | null): boolean {
    const isPaused = (this.pausedUntil[name] ?? 0) > this.now;
    return !isPaused && (this.starts[name] ?? 0) < (rateLimit ?? Infinity);
  }

  protected limitsOf({ queue, group }: Job): Limits {
    return { ...this.limits[scope(queue)], ...this.limits[scope(queue, group)] };
  }

  private lineOf(job: Job): Job[] {
    return this.jobs.filter(
      (other) =>
        other !== job &&
        isLive(other) &&
        (share('orderingKey', job, other) || share('debounce', job, other)),
    );
  }

  private isAhead(a: Job, b: Job): boolean {
    if (a.isHead || b.isHead) return a !== b && !b.isHead;
    const isOneCall = a.joined[0] === b.joined[0];
    return a.joined[1] < b.joined[isOneCall ? 1 : 0];
  }

  /** An earlier job with its unique key, which was replaced and still runs, or is not yet undone. */
  private predecessorOf(job: Job): Job | undefined {
    if (job.state !== 'waiting' || job.undoes || job.isHead) return undefined;
    return this.jobs.find(
      (other) =>
        share('unique', job, other) &&
        isLive(other) &&
        other.joined[0] <= job.joined[0] &&
        (other.isReplaced || other.undoes || (other.isCancelled && other.reserved)),
    );
  }
}
