import { PgQueueError } from '@pg-queue/common';
import { PermanentError } from '../../model/permanent-error.js';
import {
  type Answer,
  copyOf,
  type Entry,
  HOLD,
  isOld,
  isSettled,
  type JournalStore,
  type Place,
  type Remarks,
} from './entry.js';
import { Failures, type Owing, wayToUndo } from './failures.js';
import type {
  Call,
  CallRequest,
  Failure,
  JournalHost,
  Mismatch,
  StepFailure,
  StepRequest,
  WaitRequest,
} from './journal-calls.js';
import { JournalWriter } from './journal-writer.js';
import { RaceAwarePromise } from './race-aware-promise.js';
import { ADDED, Script } from './script.js';
import { forgetOffer, POLL_MS, Waits } from './waits.js';

const MOST_ENTRIES = 100_000;
/** How long a replay waits for a call that it expects. See `stall`. */
const PATIENCE = { leastMs: 1000, mostMs: 60_000, beforeSkipMs: 4000 };
/** A sleep this short is stored with the next change, since it may well be over by then. */
const SHORT_MS = 50;

/** Stands for any call that has been given its value, so that a long run does not keep them all. */
const TOLD = { request: {}, isOver: true, isNew: false } as Call;

/** An outcome whose place in the order is fixed. It is told once it and those before it are ready. */
interface Telling {
  /** It is for a step inside another, which is told at once, even while the run ends. */
  isDirect?: boolean;
  tell?: () => void;
}

/** A step to undo. It has no `request` if the replay did not come to it. */
export interface Owed {
  request?: CallRequest;
  /** The latest first. */
  entries: Entry[];
}

export interface JournalOptions {
  /** The run only looks for compensations: it starts nothing and stores nothing. */
  isUndoing?: boolean;
  /** The handler will not make all of the stored calls, so none is waited for. */
  isUnordered?: boolean;
}

/**
 * The rules by which one run of a handler is told the outcomes of its steps and waits. It does no I/O.
 *
 * - An outcome is stored, and then told. One is told in each turn, in the order of their positions.
 * - A replay tells the stored ones in that same way, and starts nothing until it has reached their end.
 * - `Failures` has the rules for bad news, `Waits` for which answer is next, and `Script` for changed code.
 */
export class Journal {
  readonly entries = new Map<string, Entry>();
  /** Set in a run that undoes. */
  owed: Owing = { now: [], hasMore: false };
  readonly loaded: Promise<void>;
  /** A run before this one was still at work when it parked, so this one stays at least until then. */
  stayUntil = 0;
  readonly writer: JournalWriter;
  private isLoaded = false;
  private readonly beforeLoad: (() => void)[] = [];
  private lastPosition = 0;
  private isCaughtUp = false;

  private readonly calls = new Map<string, Call>();
  private readonly script = new Script(this.entries, this.calls);
  readonly failures: Failures;
  private readonly unstarted = new Set<Call>();
  /** Calls whose stored outcome is not in the script, and so needs a new position. */
  private readonly unplaced = new Set<Call>();
  private readonly waits: Waits;
  private readonly running = new Map<Call, Promise<void>>();
  /** Set while `close` waits for those. */
  private onRunningEnded?: () => void;
  /** By name, the work of steps that is still going on after its timeout. */
  private readonly overdue = new Map<string, Promise<void>>();
  private readonly attempts = new Map<object, Call>();
  private readonly line: Telling[] = [];
  /** Resolves once all that must be stored before a step starts has been. Most runs never have one. */
  private barrier?: Promise<void>;

  /** One time for a whole `advance`, so that no timer falls between two readings. */
  private now = 0;
  private turn = 0;
  private lastTold?: string;
  private isInTurn = false;
  private quietSince?: number;
  private clearTimer?: () => void;
  private abortReason?: { error: unknown };
  private isSuspended = false;
  /** The run has ended on the belief that the handler was only waiting. */
  private mayResume = false;
  private closing?: Promise<void>;
  private search?: { missing: Set<string>; end: () => void; isHandlerOver?: boolean };

  constructor(
    store: JournalStore,
    private readonly host: JournalHost,
    private readonly options: JournalOptions = {},
    private readonly startedAt = host.now(),
  ) {
    const fail = (error: unknown): void => host.abort(error);
    this.writer = new JournalWriter(store, this.entries, fail, () => !!this.abortReason);
    this.failures = new Failures(this.entries, this.calls, this.writer);
    this.waits = new Waits(host, () => [...this.unstarted, ...this.running.keys()]);
    this.loaded = store.load().then(
      (entries) => this.open(entries),
      (error: unknown) => {
        fail(error);
        this.open([]);
      },
    );
  }

  /** Gives the outcome of a call. It never settles if the run ends first. */
  call(request: CallRequest): Promise<unknown> {
    const call = {
      request,
      isWanted: true,
      isOver: false,
      phase: this.host.phase(),
      turn: this.turn,
      after: this.lastTold,
      lookedAt: -Infinity,
    } as Call;
    call.promise = new RaceAwarePromise(
      (resolve, reject) => {
        call.resolve = resolve;
        call.reject = reject;
      },
      {
        onWanted: (isWanted) => this.setWanted(call, isWanted),
        onRaced: () => (call.isRaced = true),
        onLoneWin: () => this.waits.doubtRivalsOf(call, this.turn),
      },
    );
    const lagMs = this.isInTurn ? 0 : Math.floor(this.host.now() - this.startedAt);
    if (this.isLoaded) this.admit(call, lagMs);
    else this.beforeLoad.push(() => this.admit(call, lagMs));
    return call.promise;
  }

  /** A message may have come, or children may have ended. */
  nudge(): void {
    this.waits.forgetOffers();
    this.advance();
  }

  /** The handler has returned or thrown. */
  onReturn(): void {
    if (this.mayResume) this.host.onLateCall(true);
  }

  /** Nothing more begins. Steps that are running are still heard, for what there is to undo. */
  abort(error: unknown): void {
    this.abortReason ??= { error };
    this.search?.end();
    this.advance();
  }

  /** Replays until the calls of these entries have come, or cannot. The tries of one step come as one. */
  async find(wanted: Entry[], handle: () => unknown): Promise<Owed[]> {
    const missing = new Set(wanted.map(({ name }) => name).filter((name) => !this.calls.has(name)));
    await new Promise<void>((end) => {
      const search = { missing, end, isHandlerOver: false };
      this.search = search;
      const onOver = (): void => {
        search.isHandlerOver = true;
        this.advance();
      };
      if (missing.size === 0 || this.abortReason) end();
      else Promise.resolve().then(handle).then(onOver, onOver);
    });
    this.stop();
    const found = new Map<string, Owed>();
    for (const entry of wanted) {
      const request = this.calls.get(entry.name)?.request;
      const name = request?.name ?? entry.name;
      if (!found.get(name)?.entries.push(entry)) found.set(name, { request, entries: [entry] });
    }
    return [...found.values()];
  }

  /**
   * The handler has ended. Resolves once its steps have too, and their results are stored. `isFinal` says
   * that the job dies of this failure.
   */
  close(failure?: { error: unknown; isFinal: boolean }, isComplete = !failure): Promise<void> {
    return (this.closing ??= this.loaded.then(async () => {
      const { missing, inexact } = this.script;
      const wasSuspended = this.isSuspended;
      this.stop();
      if (this.options.isUndoing) return this.writer.flush();
      if (wasSuspended) isComplete = false;
      else if (missing && inexact && !this.abortReason) {
        this.host.hold({ stored: missing.name, called: inexact.name, reason: 'errorClass' });
        failure = undefined;
      }
      // The job is done, and the loser of a race holds nothing up.
      for (const call of this.running.keys()) {
        if (!isComplete || (call.isWanted && !call.isRaced)) continue;
        (call.request as StepRequest).dismiss?.();
        this.running.delete(call);
      }
      while (this.isRunningAny) await new Promise<void>((end) => (this.onRunningEnded = end));
      if (!isComplete) await Promise.all(this.overdue.values());
      if (failure && !wasSuspended) this.failures.reopen(failure.error, failure.isFinal);
      await this.writer.flush();
    }));
  }

  /** Does whatever can be done next. Calling it needlessly does no harm. */
  advance(): void {
    if (this.isInTurn || !this.isLoaded || this.isSuspended || this.closing) return;
    this.clearTimer?.();
    this.now = this.host.now();
    if (this.abortReason) return this.wrapUp();
    const [first] = this.line;
    if (first) return first.tell && this.takeTurn(() => this.line.shift()?.tell?.());
    const called = this.script.next;
    if (this.search?.missing.size === 0 && !(called && this.mayTellOwed())) {
      this.stop();
      return this.search.end();
    }
    if (called) return this.takeTurn(() => this.script.outcomes.pop() && this.tellStored(called));
    this.isCaughtUp ||= !this.script.missing;
    if (this.isCaughtUp && !this.script.unreached) this.liftHold();
    for (const call of this.unstarted) {
      if (this.mayStart(call) && (call.request.kind !== 'step' || this.host.takeSlot()))
        this.start(call);
    }
    if (this.waits.size + this.unplaced.size + this.line.length === 0 && this.running.size > 0)
      return;
    if (this.line.length > 0) return this.line[0]?.tell && this.advance();
    const post = (call: Call): unknown => call.isPosted || this.closing || this.post(call);
    if (!this.waits.look(this.now, post, () => this.advance()) && !this.answerFirst()) this.rest();
  }

  /** The code fits the stored entries. */
  liftHold(): void {
    if (this.entries.get(HOLD)?.state !== 'open') return;
    this.writer.note(HOLD);
    void this.writer.flush();
  }

  // Taking calls

  private open(entries: Entry[]): void {
    if (this.options.isUndoing) ({ entries, owed: this.owed } = wayToUndo(entries));
    for (const entry of entries) {
      this.entries.set(entry.name, entry);
      // It keeps its stored position if its call does not come, so no other may get that.
      if (!entry.isOptional && isSettled(entry))
        this.lastPosition = Math.max(this.lastPosition, entry.position ?? 0);
      entry.isOptional ||= this.options.isUnordered;
    }
    this.script.read(this.options.isUnordered || this.options.isUndoing);
    this.isLoaded = true;
    for (const admit of this.beforeLoad.splice(0)) admit();
  }

  private admit(call: Call, lagMs: number): void {
    const { request } = call;
    if (this.abortReason) return call.reject(this.abortReason.error);
    const parent = request.within && this.attempts.get(request.within);
    if (this.isSuspended || this.closing) {
      // A step that the run still waits for may need the steps inside it.
      if (!request.within || request.kind !== 'step') return this.onLateCall(parent);
    }
    let name: string;
    try {
      name = this.nameOf(request);
    } catch (error) {
      return call.reject(error);
    }
    const stored = this.entries.get(name);
    if (stored && stored.kind !== request.kind) {
      return this.hold({ stored: name, called: request.name, reason: 'kind' });
    }
    const entry =
      stored ?? copyOf({ name, kind: request.kind, state: 'open', lagMs: lagMs || undefined });
    // A crash may have cut it off under its old name, before anything was stored.
    const keyName = request.renamedFrom ?? request.name;
    if (!stored && keyName !== name) entry.keyName = keyName;
    call.entry = entry;
    call.parent = parent;
    call.isNew = !stored;
    call.isAside = request.within !== undefined;
    this.entries.set(name, entry);
    this.calls.set(name, call);
    this.script.begun.delete(entry);
    this.quietSince = undefined;
    this.search?.missing.delete(name);

    // It is about to get a place in the order, after the failures that led to it.
    if (entry.isOptional && !request.within && !this.options.isUndoing) this.pass();
    if (!isSettled(entry)) this.enter(this.unstarted, call);
    else if (call.isAside && entry.isOptional) this.tellStored(call);
    else if (entry.isOptional) this.unplaced.add(call);
    // The handler first gets to put the promise in a race. A step need not wait for that.
    this.beginTurn();
    const isFree = request.kind === 'step' && this.unstarted.has(call) && this.mayStart(call);
    if (isFree && (request.within || this.host.takeSlot())) this.start(call);
  }

  /** The entry's name. A name used twice would silently skip its second step, as in a loop. */
  private nameOf({ name, renamedFrom, within }: CallRequest): string {
    const tries = this.failures.tries.get(name);
    const suffix = tries ? ` (try ${tries + 1})` : '';
    const [own, old] = [name + suffix, (renamedFrom ?? name) + suffix];
    const earlier = this.calls.get(own) ?? this.calls.get(old);
    // The next attempt at a step makes the calls inside it again.
    const { within: earlierWithin } = earlier?.request ?? {};
    if (earlier && !(within && earlierWithin && !this.attempts.has(earlierWithin))) {
      const message = `The step name "${name}" is used twice. Give each step its own.`;
      throw new PgQueueError('INVALID_NAME', message);
    }
    if (this.entries.has(own)) return own;
    if (this.entries.has(old)) return old;
    if (this.entries.size < MOST_ENTRIES) return own;
    throw new PermanentError(
      `The step "${name}" is past the limit of ${MOST_ENTRIES} steps in a job.`,
    );
  }

  private onLateCall(parent?: Call): void {
    // The steps around it would never end.
    for (let outer = parent; outer; outer = outer.parent) this.running.delete(outer);
    this.onRunningEnded?.();
    if (!parent && this.mayResume) this.host.onLateCall();
  }

  private enter(set: Set<Call>, call: Call): void {
    if (this.closing && call.parent) this.onLateCall(call.parent);
    if (call.isWanted) set.add(call);
    else this.lose(call, set);
  }

  private setWanted(call: Call, isWanted: boolean): void {
    call.isWanted = isWanted;
    if (call.isOver) return;
    if (!isWanted) {
      for (const set of [this.unstarted, this.waits]) if (set.delete(call)) this.lose(call, set);
    } else if (call.lostFrom) {
      if (this.isSuspended) return this.onLateCall();
      call.lostFrom.add(call);
      call.lostFrom = undefined;
      call.turn = this.turn;
      call.doubtedAt = undefined;
      this.quietSince = undefined;
      if (call.entry.state === 'lost' && call.isPosted) this.post(call);
      this.beginTurn();
    }
  }

  private lose(call: Call, set: Set<Call>): void {
    call.lostFrom = set;
    forgetOffer(call);
    const { entry } = call;
    if (entry.state !== 'open' || this.options.isUndoing) return;
    // A wait that has begun keeps its end, in case it is awaited again.
    if (call.isNew && set === this.unstarted) return;
    entry.state = 'lost';
    call.isPosted ||= set === this.waits;
    this.writer.mark(entry, { isMoved: true });
  }

  // Replaying

  /**
   * A `compensate` may use the variable that holds its step's result. But telling that runs the code after the
   * step, which is safe only if the journal shows that the job went on from there to another call.
   */
  private mayTellOwed(): boolean {
    const isOwed = ({ compensation }: Entry): boolean => compensation === 'pending';
    return this.script.outcomes.some(isOwed) && this.script.missing !== undefined;
  }

  private tellStored(call: Call): void {
    const { entry, request } = call;
    if (entry.state === 'done') return this.tellValue(call);
    const { error, isInexact } = request.errorOf(entry);
    if (isInexact) this.script.inexact = entry;
    this.tellError(call, error);
  }

  private tellValue(call: Call): void {
    const { entry } = call;
    const resolve = (value: unknown): void => {
      this.noteTold(call);
      // Only a step that is attempted again would ask for it twice.
      if (!call.request.within && !this.options.isUndoing) {
        entry.result = undefined;
        this.calls.set(entry.name, TOLD);
      }
      call.resolve(value);
    };
    try {
      const value = call.request.resultOf(entry);
      if (!(value instanceof Promise)) return resolve(value);
      const telling: Telling = {};
      this.line.unshift(telling);
      value.then(
        (read) => this.ready(telling, () => resolve(read)),
        (error: unknown) => this.host.abort(error),
      );
    } catch (error) {
      this.host.abort(error);
    }
  }

  private tellError(call: Call, error: unknown): void {
    const { request, entry } = call;
    this.noteTold(call);
    this.failures.told.set(error, entry);
    if (request.within) this.calls.delete(entry.name);
    else this.failures.tries.set(request.name, (this.failures.tries.get(request.name) ?? 0) + 1);
    if (!request.within) this.expectSameWay(call);
    call.reject(error);
  }

  /**
   * A step that was tried again has failed just as before, with nothing else under way. Unchanged code then makes
   * the calls that it made before, so those are replayed like any others.
   */
  private expectSameWay(call: Call): void {
    const { unstarted, unplaced, waits, running, line, options } = this;
    const underWay = unstarted.size + unplaced.size + waits.size + running.size + line.length;
    if (underWay > Number(running.has(call))) return;
    if (!this.isCaughtUp || options.isUnordered || options.isUndoing) return;
    const followers = this.failures.followersOf(call.entry, this.lastPosition);
    if (followers.length === 0) return;
    for (const entry of followers) {
      entry.isOptional = undefined;
      this.writer.mark(entry, { isMoved: true });
      this.script.outcomes.push(entry);
    }
    this.lastPosition = followers[0]!.position!;
    this.isCaughtUp = false;
    this.pass(true);
    const stored = this.reserve(call);
    void this.barrier?.then(() => this.ready(stored, () => undefined));
  }

  private noteTold(call: Call): void {
    call.isOver = true;
    this.turn++;
    if (!call.request.within) this.lastTold = call.entry.name;
    if (call.entry.isProvisional) this.failures.unpassed.set(call.entry, undefined);
  }

  private takeTurn(tell: () => void): void {
    if (!this.host.takeSlot()) return this.rest();
    this.quietSince = undefined;
    this.beginTurn();
    tell();
  }

  private beginTurn(): void {
    if (this.isInTurn) return;
    this.isInTurn = true;
    this.host.afterTurn(() => {
      this.isInTurn = false;
      this.advance();
    });
  }

  /**
   * The handler waits for us, and we for a call of its. Either a branch is awaiting something plain, or
   * the code has changed, and only time can tell. So the first run's own lag sets how long to wait.
   */
  private stall(stored: Entry): void {
    const called = [...this.calls.values()].find(
      (call) => call.isNew && (this.unstarted.has(call) || call.lostFrom === this.unstarted),
    );
    const lagMs = Math.min(PATIENCE.mostMs, 3 * (stored.lagMs ?? 0));
    // A hold is lifted if the call comes after all, but a skip is for good.
    const waitMs = PATIENCE.leastMs + lagMs + (lagMs > 0 && !called ? PATIENCE.beforeSkipMs : 0);
    if (this.waitUntil(Math.max(this.stayUntil, (this.quietSince as number) + waitMs))) return;

    const skipped = this.script.giveUp(stored.name, called?.request, this.unstarted, this.search);
    if ('reason' in skipped) return this.hold(skipped);
    for (const entry of skipped) {
      entry.isOptional = true;
      if (!this.options.isUndoing) this.writer.mark(entry, { isMoved: true });
    }
    this.quietSince = undefined;
    this.advance();
  }

  // Starting

  private mayStart({ request, isNew, entry }: Call): boolean {
    if (this.options.isUndoing) {
      // An undo goes past what the failed job had no outcome of: an added call, or the end of an old wait.
      const isPassed = isNew
        ? !this.isCaughtUp && request.added
        : isOld(entry) && entry.kind !== 'step';
      return !this.isInTurn && isPassed === true;
    }
    if (request.within) return true;
    // A stored wait may have ended before an unplaced outcome did. Anything else may yet lose to that.
    const mayLose = isNew || request.kind === 'step';
    if (mayLose && this.unplaced.size > 0 && this.dueUnplaced().length > 0) return false;
    if (this.isCaughtUp) return !isNew || request.added === true || !this.script.unreached;
    return !this.isInTurn && isNew && request.added === true && !this.script.formerSelfOf(request);
  }

  private start(call: Call): void {
    const { request, entry, isNew } = call;
    this.unstarted.delete(call);
    call.isAside ||= !this.isCaughtUp;
    if (isNew && request.added && !request.within && !this.options.isUndoing)
      this.writer.note(ADDED + entry.name, { result: JSON.stringify(call.after ?? null) });
    const suspect = isNew && !request.added && this.script.takeSuspect(call);
    // It may be called beside this one, later in the turn.
    if (suspect)
      this.host.afterTurn(() => this.calls.has(suspect.name) || this.host.warn(suspect, request));
    if (this.options.isUndoing && isNew) {
      entry.state = 'done';
      this.line.push({ tell: () => this.tellStored(call) });
    } else if (request.kind === 'step') {
      // Without a backoff to wait out, this is the first of a new set of attempts.
      if (request.retryMs && entry.dueAt === undefined) entry.failures = 0;
      if (entry.state === 'lost') this.post(call);
      if (entry.dueAt === undefined) this.own(call, this.attempt(call as Call<StepRequest>));
      else this.waits.add(call);
    } else if (isNew || entry.error) this.own(call, this.begin(call as Call<WaitRequest>));
    else {
      this.waits.add(call);
      if (entry.state === 'lost') this.post(call);
    }
  }

  /** Keeps the run from ending before this work has. */
  private own(call: Call, work: Promise<void>): void {
    const end = (): void => {
      if (this.running.get(call) === work) this.running.delete(call);
      this.onRunningEnded?.();
      if (this.abortReason && (!this.closing || call.request.within) && !call.isOver) {
        call.isOver = true;
        if (call.request.kind !== 'step') this.waits.add(call);
        else call.reject(this.abortReason.error);
      }
      this.advance();
    };
    this.running.set(call, work);
    work.then(end, (error: unknown) => {
      this.host.abort(error);
      end();
    });
  }

  /** Something begins. It waits until the failures before it, and any other change with `mustWait`, are stored. */
  private pass(mustWait?: boolean): void {
    if (this.failures.pass() || mustWait) this.barrier = this.writer.flush();
  }

  private async begin(call: Call<WaitRequest>): Promise<void> {
    const { request, entry } = call;
    if (!request.within) this.pass();
    if (this.barrier) await this.barrier;
    if (this.abortReason) return;
    const begun = await request.begin(entry);
    if ('error' in begun) return this.fail(call, begun);
    const dueAt = begun.waitMs === undefined ? undefined : this.host.now() + begun.waitMs;
    Object.assign(entry, { dueAt, error: undefined, isOptional: call.isAside || undefined });
    call.isNew = false;
    if (request.undo) entry.compensation = 'pending';
    // A receive is stored once it has found no message.
    if (request.kind !== 'receive') this.post(call);
    this.enter(this.waits, call);
  }

  /** Stores that it is open. */
  private post(call: Call): void {
    const { entry, request } = call;
    if (this.options.isUndoing) return;
    call.isPosted = true;
    Object.assign(entry, { state: 'open', names: (request as WaitRequest).names });
    this.writer.mark(entry);
    const isShort = request.kind === 'sleep' && (entry.dueAt ?? 0) < this.host.now() + SHORT_MS;
    if (!isShort) void this.writer.flush();
  }

  private async attempt(call: Call<StepRequest>): Promise<void> {
    const { request, entry } = call;
    // A crash may leave its outcome unknown, so there is something to undo from the start.
    const isMarked = request.undo && !request.isTransactional && entry.compensation !== 'pending';
    if (isMarked) {
      entry.compensation = 'pending';
      entry.isOptional = call.isAside || undefined;
      this.writer.mark(entry);
    }
    if (!request.within) this.pass(isMarked);
    const before = this.overdue.get(request.name);
    if (before) await before;
    if (this.barrier) await this.barrier;
    const forget = (): void => {
      if (!isMarked) return;
      entry.compensation = undefined;
      this.writer.mark(entry, { outlastsCancel: true });
    };
    if (this.abortReason) return forget();

    let sealed: { telling: Telling; change: Entry } | undefined;
    const attempt = {
      number: (entry.failures ?? 0) + 1,
      entry,
      seal: (answer: Answer) => {
        const change = this.answer(call, answer, copyOf(entry));
        sealed = { telling: this.reserve(call), change };
        return change;
      },
    };
    this.attempts.set(attempt, call);
    const outcome = await request.run(attempt);
    this.attempts.delete(attempt);
    for (const inner of this.waits) if (inner.parent === call) this.setWanted(inner, false);

    if (sealed && !('error' in outcome)) {
      Object.assign(entry, sealed.change);
      return this.ready(sealed.telling, () => this.tellValue(call));
    }
    if (sealed) this.ready(sealed.telling, () => undefined);
    if (!('error' in outcome)) {
      // Work that was aborted may have stopped halfway, so its result serves only to undo it.
      if (this.abortReason && (!request.undo || request.mayHaveStopped?.()))
        return this.awaitRest(call, Promise.resolve(outcome));
      if (outcome.mayRollBack) {
        call.isOver = true;
        return call.resolve(request.resultOf({ ...entry, result: outcome.result }));
      }
      this.answer(call, outcome);
      return await this.settle(call, { outlastsCancel: request.undo && true });
    }
    if (outcome.rest) this.awaitRest(call, outcome.rest);
    if (this.abortReason) return;
    if (!outcome.isUnknown) forget();
    return this.failStep(call, outcome);
  }

  /** A step that is past its timeout is not started again beside itself, and is undone with its result. */
  private awaitRest({ request, entry }: Call, rest: Promise<Answer | undefined>): void {
    const ended = rest.then((late) => {
      if (this.overdue.get(request.name) === ended) this.overdue.delete(request.name);
      if (late && request.undo) {
        this.writer.mark(Object.assign(entry, late), { outlastsCancel: true });
        void this.writer.flush();
      }
      this.advance();
    });
    this.overdue.set(request.name, ended);
  }

  // Settling

  private nextPlace({ isAside }: Call): Place {
    return isAside
      ? { position: undefined, isOptional: true }
      : { position: ++this.lastPosition, isOptional: undefined };
  }

  /** Writes an answer into the call's entry, with the next position. */
  private answer(call: Call, answer: Answer, entry = call.entry): Entry {
    Object.assign(entry, this.nextPlace(call));
    entry.state = 'done';
    entry.result = answer.result;
    entry.message = answer.message;
    entry.isRaw = answer.isRaw;
    entry.isProvisional = answer.isProvisional;
    if (call.request.undo) entry.compensation = 'pending';
    if (entry.kind === 'step') entry.dueAt = undefined;
    return entry;
  }

  /** Stores the outcome that the call's entry has just been given, and then has it told. */
  private settle(call: Call, remarks?: Remarks): Promise<void> {
    const telling = this.reserve(call);
    if (!this.options.isUndoing) this.writer.mark(call.entry, remarks);
    return this.writer.flush().then(() => this.ready(telling, () => this.tellStored(call)));
  }

  private reserve({ request }: Call): Telling {
    const telling = { isDirect: request.kind === 'step' && request.within !== undefined };
    if (!telling.isDirect) this.line.push(telling);
    return telling;
  }

  private ready(telling: Telling, tell: () => void): void {
    if (telling.isDirect) return this.abortReason ? undefined : tell();
    telling.tell = tell;
    this.advance();
  }

  private async failStep(call: Call<StepRequest>, failure: StepFailure): Promise<void> {
    const { request, entry } = call;
    const failures = (entry.failures = (entry.failures ?? 0) + 1);
    if (!request.retryMs) return this.fail(call, failure);
    const retryMs = request.retryMs(failures, failure.error);
    const dueAt = retryMs === undefined ? undefined : this.host.now() + retryMs;
    Object.assign(entry, { error: failure.json, dueAt });
    call.isNew = false;
    if (dueAt === undefined) {
      entry.state = 'failed';
      Object.assign(entry, this.nextPlace(call), { isProvisional: !request.within });
      return this.settle(call);
    }
    entry.isOptional = call.isAside || undefined;
    this.post(call);
    await this.writer.flush();
    this.enter(this.waits, call);
  }

  /** Until the failure stands, its entry is stored as open, and a later run tries again. */
  private fail(call: Call, { error, json }: Failure): void {
    const { entry, request } = call;
    const isOptional = call.isAside || entry.compensation !== 'pending';
    Object.assign(entry, { error: json, dueAt: undefined, isOptional });
    this.writer.mark(entry);
    const place = this.nextPlace(call);
    const tell = (): void => {
      if (!request.within) this.failures.unpassed.set(entry, place);
      this.tellError(call, error);
    };
    this.ready(this.reserve(call), tell);
  }

  // Waiting

  /** One that once had a position came after all that still has one. */
  private dueUnplaced(): Call[] {
    return [...this.unplaced].filter(
      ({ entry }) => this.isCaughtUp || entry.position === undefined,
    );
  }

  /** Takes up the answer that came first, if there is one. */
  private answerFirst(): boolean {
    const first = this.waits.first(this.now, this.dueUnplaced());
    if (!first || !this.host.takeSlot()) return false;
    if (first.offer?.takes) first.promise.winOpenRaces();
    if (first.lostFrom) return this.answerFirst();

    const { request, entry, offer } = first;
    this.waits.delete(first);
    this.quietSince = undefined;
    if (this.unplaced.delete(first)) {
      if (this.isCaughtUp) Object.assign(entry, this.nextPlace(first));
      this.own(first, this.settle(first, { isMoved: true }));
    } else if (request.kind === 'step') {
      this.own(first, this.attempt(first as Call<StepRequest>));
      this.beginTurn();
    } else {
      if (offer?.takes) this.waits.forgetOffers(offer.takes);
      this.answer(first, offer ?? { isProvisional: entry.kind === 'receive' || undefined });
      this.own(first, this.settle(first, { takes: offer?.takes }));
    }
    return true;
  }

  private get isWorking(): boolean {
    return this.overdue.size > 0 || this.isRunningAny;
  }

  private get isRunningAny(): boolean {
    for (const call of this.running.keys()) if (!this.waits.hasOneInside(call)) return true;
    return false;
  }

  /** Nothing can be told now. Waits for a timer, or ends the run if only waits are left. */
  private rest(): void {
    const { now } = this;
    const waits = this.search ? [] : this.waits.live();
    let dueAt = Infinity;
    for (const { entry } of waits) dueAt = Math.min(dueAt, entry.dueAt ?? dueAt);
    const awaited = waits.filter(({ request }) => 'look' in request);
    const pollAt = awaited.length > 0 ? now + POLL_MS : Infinity;
    const wakeAt = dueAt > now ? Math.min(dueAt, pollAt) : pollAt;
    if (this.isWorking) return void this.waitUntil(wakeAt);
    if (this.host.isBusy()) return void this.waitUntil(now + POLL_MS);

    const lacksSlot =
      this.line.length + this.dueUnplaced().length > 0 ||
      this.script.next !== undefined ||
      (!this.search && [...this.unstarted].some((call) => this.mayStart(call)));
    if (waits.length === 0 && !lacksSlot) {
      const isBlocked = this.unstarted.size + this.unplaced.size > 0 || this.script.isAnyCalled;
      // Otherwise the handler is in plain code.
      if (!isBlocked && !this.search?.isHandlerOver) return;
      this.quietSince ??= now;
      const stored = this.script.missing ?? this.script.unreached;
      if (stored) this.stall(stored);
      else if (!this.waitUntil(this.quietSince + PATIENCE.beforeSkipMs)) this.search?.end();
      return;
    }

    this.quietSince ??= now;
    const { leastMs, mostMs } = this.host.linger(this.entries.size);
    const mayEndSoon = awaited.length > 0 ? Infinity : dueAt + leastMs;
    const latest = this.quietSince + mostMs;
    let parkAt = this.quietSince + leastMs;
    if (awaited.length > 0 || dueAt <= latest) parkAt = Math.min(mayEndSoon, latest + leastMs);
    // The timeout of a step that is waiting inside must not run on.
    if (this.running.size > 0) parkAt = now;
    parkAt = Math.max(parkAt, this.stayUntil);
    if (parkAt > now) {
      this.host.leaveSlot();
      this.waitUntil(Math.min(parkAt, wakeAt));
    } else this.park(lacksSlot ? 0 : Math.max(0, dueAt - now), awaited);
  }

  /** Has `advance` called then. Says whether that is still to come. */
  private waitUntil(at: number): boolean {
    const ms = at - this.now;
    if (ms > 0 && ms < Infinity) this.clearTimer = this.host.setTimer(() => this.advance(), ms);
    return ms > 0;
  }

  private park(ms: number, awaited: Call[]): void {
    this.stop();
    this.mayResume = true;
    this.failures.pass();
    const names = new Set(awaited.map(({ entry }) => entry.name));
    for (const call of awaited) if (!call.isPosted) this.post(call);
    // An answer for any other would wake the job again and again.
    for (const entry of this.entries.values()) {
      const isAwaitable = entry.kind === 'receive' || entry.kind === 'children';
      if (!isAwaitable || entry.state !== 'open' || names.has(entry.name)) continue;
      if (ms === 0 || !this.failures.isStored(entry)) continue;
      entry.state = 'lost';
      this.writer.mark(entry, { isMoved: true });
    }
    this.host.park(ms, [...names]);
  }

  private hold(mismatch: Mismatch): void {
    this.stop();
    this.mayResume = mismatch.reason !== 'kind' && !this.options.isUndoing;
    this.host.hold(mismatch);
    this.search?.end();
  }

  /** Nothing more is told in this run. */
  private stop(): void {
    this.isSuspended = true;
    this.clearTimer?.();
  }

  /** After an abort, steps reject and waits never settle, as when they park. */
  private wrapUp(): void {
    if (this.options.isUndoing || this.isWorking) return;
    const open = [...this.calls.values()].filter(({ isOver }) => !isOver);
    for (const call of open) {
      if (call.request.kind !== 'step' || this.waits.has(call)) continue;
      call.isOver = true;
      call.reject(this.abortReason?.error);
    }
    const isLeftWaiting = open.some(({ isOver, isWanted }) => !isOver && isWanted);
    if (isLeftWaiting || this.waits.size > 0) this.host.afterTurn(() => this.host.giveUp());
  }
}
