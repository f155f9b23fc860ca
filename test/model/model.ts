import {
  type Call,
  type Ending,
  MADE_ATTEMPTS,
  MAX_ATTEMPTS,
  type NewJob,
  type Of,
  type Operation,
} from './operations.js';
import {
  hasSteps,
  isLive,
  type Job,
  keepsKey,
  type Message,
  scope,
  share,
  State,
} from './state.js';

const TICK = 1e-6;
const REFUSED = 'INVALID_STATE';
/** A message can make the same job several times. */
export const freeName = (name: string, isTaken: (name: string) => boolean): string =>
  isTaken(name) ? freeName(`${name}+`, isTaken) : name;
const hasFailed = (child: Job): boolean => (child.outcome ?? 'completed') !== 'completed';

/** What the manual says that each operation does, with no I/O. Where it leaves a choice, the model is told what happened. */
export class Model extends State {
  /** Jobs whose end has yet to affect others. Those of one operation end together. */
  private ended: Job[] = [];

  copy(): Model {
    return Object.assign(new Model(), structuredClone({ ...this }));
  }

  /** Gives the reply that the caller must get. */
  apply(operation: Operation, began = this.tick()): unknown {
    this.began = began;
    const job = ('job' in operation && this.find(operation.job)) as Job;
    const reply = this.perform(operation, job);
    this.followUp();
    return reply;
  }

  tick(): number {
    return (this.now += TICK);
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

  /** A running job's replay takes the answer of its open wait, if there is one. */
  catchUp(job: Job): void {
    if (job.inHand ?? this.hasAnswer(job)) this.passWait(job);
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
        return (isLive(job) || !operation.wasLive) && this.retry(job);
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
        // it is known to have received another. Nothing is known of one that is gone.
        const holder = this.find(operation.holder ?? '');
        const isKnown = holder?.hasReceived && holder.state !== 'deleted';
        const misses = holder && !isLive(holder) && !isKnown ? 1 : 0;
        const orEnqueue = { ...operation.jobs[0]!, queue };
        const message = { message: operation.message, sentAt: this.began, orEnqueue, misses };
        // One that has lost the key meanwhile, and still runs, passes it on when it ends.
        if (holder?.isCancelled) return holder.unread.push(message) > 0;
        return holder?.isReplaced ? this.send(holder, message) : this.deliver(message);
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
        this.began = ++this.now;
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
      if (held && (held === holder || given.hold)) held.keyHeldUntil = undefined;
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
    // Each has a time of its own, or they would count as one call's.
    const oldPlace = job.joined[0] - TICK / (2 + this.jobs.indexOf(job));
    job.joined = [job.flow ? oldPlace : this.began, this.tick()];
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

  /** Jobs die at their deadline. One that runs does not hear that the test has moved the clock. */
  private expire(): void {
    for (const job of this.jobs)
      if (job.state === 'waiting' && job.expiresAt <= this.now) this.end(job, 'dead');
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

  // Endings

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
    if (isLive(job) && job.hold && !job.isReplaced) job.keyHeldUntil = this.began + job.hold;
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
