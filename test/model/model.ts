import {
  type Call,
  type Ending,
  type Limits,
  MADE_ATTEMPTS,
  MAX_ATTEMPTS,
  type NewJob,
  type Of,
  type Operation,
  type Queue,
  SLOTS,
} from './operations.js';

type Options = Omit<NewJob, 'after'>;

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

interface Message {
  message: string;
  unique?: string;
  sentAt: number;
  /** The job to make if none can receive it, and how many in a row have ended without receiving any. */
  orEnqueue?: NewJob;
  misses?: number;
}

const TICK = 1e-6;
const REFUSED = 'INVALID_STATE';

export const isLive = (job: Job): boolean => job.state === 'waiting' || job.state === 'running';
/** A message can make the same job several times. */
export const freeName = (name: string, isTaken: (name: string) => boolean): string =>
  isTaken(name) ? freeName(`${name}+`, isTaken) : name;
const hasFailed = (child: Job): boolean => (child.outcome ?? 'completed') !== 'completed';
/** With `unique.for`, a job that is cancelled while it runs does not free its key. */
const keepsKey = (job: Job): boolean => Boolean(job.isCancelled && job.hold && !job.isReplaced);
const hasSteps = (job: Job): boolean => job.told.length > 0 || job.wait !== undefined;
const inScope = (a: Options, b: Options): boolean => a.queue === b.queue && a.group === b.group;
export const share = (
  key: 'unique' | 'debounce' | 'throttle' | 'orderingKey',
  a: Options,
  b: Options,
): boolean => a[key] !== undefined && a[key] === b[key] && inScope(a, b);
const scope = (queue: Queue = 'p', group = ''): string => `${queue}/${group}`;

/** What the manual says, with no I/O. Where it leaves a choice, the model is told what happened. */
export class Model {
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

  /** Jobs whose end has yet to affect others. Those of one operation end together. */
  private ended: Job[] = [];

  copy(): Model {
    return Object.assign(new Model(), structuredClone({ ...this }));
  }

  find(name: string | number): Job | undefined {
    return this.jobs.find((job) => job.name === name);
  }

  /** Gives the reply that the caller must get. */
  apply(operation: Operation, began = this.tick()): unknown {
    this.began = began;
    const job = ('job' in operation && this.find(operation.job)) as Job;
    const reply = this.perform(operation, job);
    this.followUp();
    return reply;
  }

  /** Jobs die at their deadline. One that runs does not hear that the test has moved the clock. */
  private expire(): void {
    for (const job of this.jobs)
      if (job.state === 'waiting' && job.expiresAt <= this.now) this.end(job, 'dead');
  }

  tick(): number {
    return (this.now += TICK);
  }

  // What can be seen of a job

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

  start(job: Job): void {
    Object.assign(job, { state: 'running', runs: job.runs + 1, isHead: true, isParked: false });
    job.attempt++;
    job.inHand = job.wait?.do === 'receive' ? job.unread[0] : undefined;
    job.handlerAttempts = this.handlerOf(job) === 'made' ? MADE_ATTEMPTS : MAX_ATTEMPTS;
    const { rateLimit, groupRateLimit } = this.limitsOf(job);
    const count = (name: string): number => (this.starts[name] = (this.starts[name] ?? 0) + 1);
    if (rateLimit) count(scope(job.queue));
    if (groupRateLimit && job.group) count(scope(job.queue, job.group));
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

  private handlerOf({ queue, kind }: Job): string | undefined {
    const fitting = kind === 'fixed' || kind === 'made' ? [kind, 'rest'] : ['rest'];
    return fitting.find((handler) => !this.stopped.includes(scope(queue, handler)));
  }

  private undoOf(job: Job): Job | undefined {
    return this.jobs.find((other) => other.undoes === job);
  }

  /** To its parent, a child has ended only once it is undone. */
  private isBusy(child: Job): boolean {
    return !(this.undoOf(child) ?? child).outcome;
  }

  private hasRoom(name: string, rateLimit?: number | null): boolean {
    const isPaused = (this.pausedUntil[name] ?? 0) > this.now;
    return !isPaused && (this.starts[name] ?? 0) < (rateLimit ?? Infinity);
  }

  private limitsOf({ queue, group }: Job): Limits {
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

  // Operations

  private perform(operation: Operation, job: Job): unknown {
    const { queue = 'p', group } = operation as NewJob & Operation;
    switch (operation.do) {
      case 'enqueue':
        return operation.jobs.map((given) => this.enqueue({ ...given, queue }));
      case 'flow':
        for (const given of operation.jobs) {
          const after = (given.after ?? []).map((name) => this.find(name)!);
          Object.assign(this.add(given), { after, flow: operation.jobs[0]!.name });
        }
        // Listed from last to first, its jobs take their ordering keys in some order that works.
        if (operation.backwards)
          for (const { name } of operation.jobs) this.find(name)!.joined[1] = this.now;
        return;
      case 'update':
        return this.update(job, operation);
      case 'retry':
        return this.retry(job);
      case 'cancel':
        return this.cancel(job);
      case 'delete':
        return this.delete(job);
      case 'send':
        return this.send((operation.byKey && this.holderOf(job)) || job, {
          ...operation,
          sentAt: this.began,
        });
      case 'deliver': {
        // If the job that it was sent to has ended before the commit, that one has missed it, unless
        // it is known to have received another. Nothing is known of one that was not kept.
        const holder = this.find(operation.holder ?? '');
        const misses = holder && !isLive(holder) && (holder.unkept || !holder.hasReceived) ? 1 : 0;
        const orEnqueue = { ...operation.jobs[0]!, queue };
        const message = { message: operation.message, sentAt: this.began, orEnqueue, misses };
        return holder?.isCancelled ? holder.unread.push(message) > 0 : this.deliver(message);
      }
      case 'redrive':
        for (const dead of this.jobs.filter((one) => one.state === 'dead' && one.queue === queue))
          this.retry(dead);
        return;
      case 'cancelMany':
        for (const one of this.jobs.filter((one) => isLive(one) && one.queue === queue))
          if (!one.undoes) this.cancel(one);
        return;
      case 'erase':
        return this.erase(operation.tag);
      case 'pause': {
        const until = this.now + (operation.for ?? Infinity);
        const name = scope(queue, group);
        return void (this.pausedUntil[name] = Math.max(this.pausedUntil[name] ?? 0, until));
      }
      case 'resume':
        return void delete this.pausedUntil[scope(queue, group)];
      case 'limit':
        if ('groupConcurrency' in operation.limits && this.running(queue)[0])
          this.mayCountLate = true;
        return void Object.assign((this.limits[scope(queue, group)] ??= {}), operation.limits);
      case 'work':
      case 'stop':
        this.stopped = this.stopped.filter((name) => name !== scope(queue, operation.handler));
        if (operation.do === 'stop') this.stopped.push(scope(queue, operation.handler));
        return;
      case 'resize':
        return void (this.slots[queue] = operation.slots);
      case 'advance':
        this.now++;
        this.starts = {};
        return this.expire();
      case 'crash':
        return this.crash();
      case 'close':
        for (const ended of this.jobs.filter((one) => !isLive(one))) this.passOn(ended, this.now);
        return;
      case 'claim':
      case 'deafen':
        return;
      case 'step':
      case 'reserve':
      case 'sleep':
      case 'receive':
      case 'children':
        return this.call(job, operation);
      default:
        return this.finish(job, operation.do);
    }
  }

  private add({ after: _, ...given }: NewJob): Job {
    const job: Job = {
      ...{ ...given, queue: given.queue ?? 'p', payload: given.name, state: 'waiting', attempt: 0 },
      ...{ dueAt: this.began + (given.delay ?? 0), joined: [this.began, this.tick()] },
      expiresAt: this.began + (given.deadline ?? Infinity),
      ...{ runs: 0, told: [], children: [], unread: [], messageKeys: [] },
    };
    job.name = freeName(job.name, (name) => this.find(name) !== undefined);
    this.jobs.push(job);
    return job;
  }

  private enqueue(given: NewJob): { job: string; duplicate: boolean } {
    const held = this.jobs.find(
      (job) =>
        share('unique', given, job) && (keepsKey(job) || (job.keyHeldUntil ?? 0) > this.began),
    );
    const throttled = this.throttles.find(
      ({ job, until }) => share('throttle', given, job) && until > this.began,
    );
    const debounced = this.jobs.find(
      (job) => share('debounce', given, job) && isLive(job) && job.runs === 0,
    );
    const holder = this.holderOf(given);
    const taken = holder ?? held ?? throttled?.job ?? debounced;
    let unread: Message[] = [];

    if (debounced) this.overwrite(debounced, given);
    else if (holder && given.replace) {
      if (
        holder.state === 'waiting' &&
        !hasSteps(holder) &&
        holder.orderingKey === given.orderingKey
      ) {
        this.overwrite(holder, given);
        return { job: holder.name, duplicate: true };
      }
      unread = holder.unread.splice(0);
      holder.isReplaced = true;
      if (holder.state !== 'running') this.cancel(holder);
    }
    if (taken && !(holder && given.replace)) return { job: taken.name, duplicate: true };

    const job = this.add(given);
    for (const message of unread) this.send(job, message);
    if (given.throttle) this.throttles.push({ job, until: this.began + 1 });
    return { job: job.name, duplicate: false };
  }

  private overwrite(job: Job, given: NewJob): void {
    const { name, priority, maxAttempts, unkept, tag, hold, kind, backoff, delay = 0 } = given;
    job.expiresAt = this.began + (given.deadline ?? Infinity);
    Object.assign(job, { payload: name, priority, maxAttempts, unkept, tag, hold, kind, backoff });
    Object.assign(job, { dueAt: this.began + delay, attempt: 0, crashes: 0 });
  }

  private update(job: Job, { payload, priority, delay }: Of<'update'>): unknown {
    if (job.state === 'deleted') return false;
    if (job.state === 'running' || job.state === 'completed') return REFUSED;
    if (delay !== undefined) {
      if (job.state !== 'waiting') return REFUSED;
      Object.assign(job, { dueAt: this.began + delay, isParked: false });
    }
    Object.assign(job, { payload: payload ?? job.payload, priority: priority ?? job.priority });
    return true;
  }

  private retry(job: Job): unknown {
    if (job.state === 'deleted') return false;
    if (job.state === 'running') return job.isCancelled ? REFUSED : false;
    if (job.state === 'waiting') {
      if (this.statesOf(job)[0] !== 'scheduled') return false;
      if (job.wait?.do === 'sleep') job.wait.until = this.began;
      job.dueAt = this.began;
      return true;
    }
    const isGivenUp = (one: Job): boolean =>
      one.isUndone || (one.state !== 'dead' && !isLive(one) && !one.hasCompleted);
    if (job.state === 'completed' || job.isUndone) return REFUSED;
    if (job.after && [job, ...job.after].some(isGivenUp)) return REFUSED;
    if (!job.undoes && this.holderOf(job)) return REFUSED;
    if (job.expiresAt <= this.now) job.expiresAt = Infinity;
    if (job.parent?.state === 'dead' || job.parent?.joined[0] === this.began)
      job.outcome = undefined;
    if (job.badNews) {
      job.told.pop();
      Object.assign(job, { wait: job.badNews, badNews: undefined });
    }
    Object.assign(job, { state: 'waiting', attempt: 0, crashes: 0, dueAt: this.began });
    // It joins the back of its ordering key. A flow's job may get its old place, as others wait for it.
    job.joined = [job.flow ? job.joined[0] - TICK / 2 : this.began, this.tick()];
    job.debounce = undefined;
    job.keyHeldUntil = undefined;
    return true;
  }

  private cancel(job: Job): boolean {
    if (job.state === 'running') return !job.isCancelled && (job.isCancelled = true);
    if (job.state !== 'waiting' && job.state !== 'dead') return false;
    this.end(job, 'cancelled');
    return true;
  }

  private delete(job: Job): unknown {
    if (job.state === 'deleted') return false;
    if (job.state === 'running' || (job.undoes && job.state !== 'cancelled')) return REFUSED;
    job.unread = [];
    this.cancel(job);
    Object.assign(job, { state: 'deleted', keyHeldUntil: undefined });
    return true;
  }

  private erase(tag: string): void {
    for (const job of this.jobs.filter((one) => one.tag === tag)) {
      if (this.delete(job) === REFUSED && !job.undoes)
        Object.assign(job, { isCancelled: true, unkept: true, hold: undefined, unread: [] });
    }
  }

  /** A dead job keeps it for its retry. */
  private send(job: Job, { message, unique, sentAt, orEnqueue, misses }: Message): boolean {
    if (isLive(job) ? job.isCancelled : job.state !== 'dead' || job.isUndone) return false;
    if (unique && job.messageKeys.includes(unique)) return false;
    if (unique) job.messageKeys.push(unique);
    job.unread.push({ message, unique, sentAt, orEnqueue, misses });
    job.unread.sort((a, b) => a.sentAt - b.sentAt);
    return true;
  }

  private deliver(message: Message): boolean {
    const given = message.orEnqueue!;
    for (const job of this.jobs) if (share('unique', given, job)) job.keyHeldUntil = undefined;
    const taker = this.takerOf(given) ?? this.add(given);
    return taker.isCancelled ? taker.unread.push(message) > 0 : this.send(taker, message);
  }

  private crash(): void {
    for (const job of this.running()) {
      const crashes = (job.crashes ?? 0) + 1;
      this.finish(job, 'fail', 0);
      job.crashes = crashes;
    }
  }

  // Handlers

  /** The handler makes a call, unless its replay has come to a wait that still has no answer. */
  private call(job: Job, call: Call): unknown[] | undefined {
    if (!this.passWait(job)) return undefined;
    job.badNews = undefined;
    if (call.do === 'step' || call.do === 'reserve') {
      if (call.do === 'reserve') job.reserved = job.payload;
      job.told.push(job.payload);
      return job.told;
    }
    const hours = call.do === 'sleep' ? 1 : ((call as { timeout?: number }).timeout ?? Infinity);
    job.wait = { do: call.do, until: this.now + hours };
    if (call.do === 'children') {
      job.wait.children = call.jobs.map((one) =>
        this.add({ group: job.group, tag: job.tag, ...one }),
      );
      job.wait.failFast = call.failFast;
      if (call.compensate) job.reserved = 'children';
      for (const child of job.wait.children) child.parent = job;
      job.children.push(...job.wait.children);
    }
    return this.passWait(job) ? job.told : undefined;
  }

  private hasAnswer({ wait, unread }: Job): boolean {
    if (wait?.children) {
      const hasFailedFast = wait.failFast && wait.children.some(hasFailed);
      return wait.children.every(
        (child) =>
          !this.isBusy(child) ||
          (hasFailedFast && child.isCancelled && !child.reserved && !child.undoes),
      );
    }
    return !wait || wait.until <= this.now || (wait.do === 'receive' && unread.length > 0);
  }

  /** Tells the handler the answer of its open wait, or else parks its job. */
  private passWait(job: Job): boolean {
    const { wait } = job;
    if (!wait) return true;
    if (!job.inHand && !this.hasAnswer(job)) {
      job.attempt--;
      this.putBack(job, wait.until);
      job.isParked = job.state === 'waiting' && wait.do !== 'sleep';
      return false;
    }
    const message = wait.do === 'receive' ? (job.inHand ?? job.unread[0])?.message : undefined;
    for (const one of this.jobs.filter((other) => other === job || share('unique', job, other)))
      one.unread = one.unread.filter((unread) => unread.message !== message);
    job.told.push(wait.children?.map((child) => child.outcome ?? 'cancelled') ?? message ?? null);
    if (message) job.hasReceived = true;
    if (wait.children?.some(hasFailed) ?? (wait.do === 'receive' && !message)) job.badNews = wait;
    // Attempts count from the last wait that ended.
    Object.assign(job, { wait: undefined, inHand: undefined, attempt: 1 });
    return true;
  }

  private finish(job: Job, ending: Ending, backoff = job.backoff): void {
    if (job.undoes && ending === 'complete') job.hasUndone = true;
    if (job.isCancelled) return this.end(job, 'cancelled');
    if (ending === 'complete' || ending === 'completeWith') {
      if (this.passWait(job)) this.end(job, 'completed');
    } else if (ending === 'snooze') {
      job.attempt--;
      this.putBack(job, this.now + 1);
    } else if (ending === 'die' || job.attempt >= (job.maxAttempts ?? job.handlerAttempts!)) {
      this.end(job, job.isReplaced ? 'cancelled' : 'dead');
    } else this.putBack(job, this.now + (backoff ?? (ending === 'failLate' ? 1 : 0)));
  }

  private putBack(job: Job, dueAt: number): void {
    if (job.isReplaced) this.end(job, 'cancelled');
    else if (job.expiresAt <= this.now) this.end(job, 'dead');
    else Object.assign(job, { state: 'waiting', dueAt, crashes: 0 });
  }

  /** Every ending, and a dead job's cancellation, passes here. */
  private end(job: Job, state: 'completed' | 'dead' | 'cancelled'): void {
    // A child with nothing to undo still stands for its own children, which an undone parent waits for.
    const standsForChildren =
      job.parent && this.undoOf(job.parent) && job.children.some((one) => this.isBusy(one));
    if (isLive(job) && state !== 'completed' && (job.reserved || standsForChildren)) {
      const { queue, group, priority, tag, unique, orderingKey, payload, isHead } = job;
      const options = { queue, group, priority, tag, unique, orderingKey, maxAttempts: 20 };
      const undo = this.add({ name: `undo ${job.name}`, ...options });
      Object.assign(undo, {
        undoes: job,
        kind: job.kind,
        backoff: job.backoff,
        payload,
        isHead,
        joined: [...job.joined],
      });
      job.isUndone = true;
      for (const child of job.children.filter(isLive)) child.outcome = undefined;
    }
    if (isLive(job) && job.hold && !job.isReplaced) job.keyHeldUntil = this.now + job.hold;
    Object.assign(job, { isHead: false, isParked: false, isCancelled: false, isReplaced: false });
    job.isFirstFailure =
      state !== 'completed' && !job.outcome && !job.parent?.wait?.children?.some(hasFailed);
    job.wasDead = job.state === 'dead';
    job.outcome ??= state;
    job.hasCompleted = state === 'completed';
    const isKept = job.undoes ? state !== 'completed' : state === 'dead' || !job.unkept;
    job.state = isKept ? state : 'deleted';
    this.ended.push(job);
  }

  /** What the ends of jobs mean for others. */
  private followUp(): void {
    const now = this.tick();
    for (let job; (job = this.ended.shift());) {
      this.passOn(job, now);
      const wait = job.parent?.wait;
      if (job.isFirstFailure && wait?.failFast && wait.children!.includes(job))
        for (const sibling of wait.children!.filter(isLive)) this.cancel(sibling);
      // A dead job can be retried, so others go on or wait for it, unless it is undone.
      if (job.hasCompleted || (job.state === 'dead' && !job.isUndone)) continue;
      this.cancelChildren(job, this.undoOf(job) !== undefined);
      this.cancelNext(job);
    }
    // It stays due if a retried child takes the answer away again. Its run then parks once more.
    for (const job of this.jobs.filter((one) => one.isParked && this.hasAnswer(one)))
      job.dueAt = Math.min(job.dueAt, now);
  }

  /** An ended job's messages go to the next with its key, unless three in a row have received nothing. */
  private passOn(job: Job, now: number): void {
    const isPutOff = !this.holderOf(job) && this.takenKeys.some((key) => share('unique', key, job));
    for (const message of job.unread.filter((one) => one.orEnqueue)) {
      const misses = job.hasReceived ? 0 : (message.misses ?? 0) + 1;
      if (misses > 2 || isPutOff) continue;
      job.unread.splice(job.unread.indexOf(message), 1);
      const known = this.jobs.length;
      this.deliver({ ...message, misses });
      // The jobs that one operation makes in this way have no fixed order.
      for (const made of this.jobs.slice(known)) made.joined[1] = now;
    }
  }

  private cancelChildren(job: Job, isUndone: boolean): void {
    for (const child of job.children) {
      if (isLive(child)) this.cancel(child);
      if (!isUndone) continue;
      if (!child.hasCompleted) child.isUndone = true;
      if (child.state !== 'deleted') this.cancelChildren(child, true);
    }
  }

  private cancelNext(job: Job): void {
    for (const next of this.jobs.filter((other) => other.after?.includes(job))) {
      if (isLive(next)) this.cancel(next);
      else this.cancelNext(next);
    }
  }
}
