import { PgQueueError } from '@pg-queue/common';
import { PermanentError } from '../../model/permanent-error.js';
import { noteOfWay, type Owing, wayToUndo } from './abandoned-ways.js';
import { formerSelfOf, noteOfAdded } from './added-calls.js';
import { type Answer, copyOf, type Entry, type JournalStore } from './entry.js';
import type {
  CallRequest,
  Failure,
  JournalHost,
  Mismatch,
  Offer,
  StepFailure,
  StepRequest,
  WaitRequest,
} from './journal-calls.js';
import { JournalWriter, type Remarks } from './journal-writer.js';
import { RaceAwarePromise } from './race-aware-promise.js';

const MOST_ENTRIES = 100_000;
/** The distance between the positions of failures that follow one answer. */
const FRACTION = 2 ** -20;
/** How long a replay waits for a call that it expects. See `stall`. */
const PATIENCE = { leastMs: 1000, mostMs: 60_000, beforeSkipMs: 4000 };
/** A sleep this short is stored with the next change, since it may well be over by then. */
const SHORT_MS = 50;
/** How often a run asks for answers, in case the notification of one was lost. */
const POLL_MS = 500;

/** One call of `step`, `sleep`, `receive` or `children`, until the handler has been told its outcome. */
interface Call<Request extends CallRequest = CallRequest> {
  request: Request;
  entry: Entry;
  /** No earlier run has stored its entry. */
  isNew: boolean;
  /** Where it goes back to when it has lost a race and is awaited again. */
  lostFrom?: Set<Call>;
  isWanted: boolean;
  isRaced?: boolean;
  /** For a receive: the turn in which it may have lost a race, inside a promise that cannot be seen into. */
  doubtedAt?: number;
  /** It goes on outside the order: inside a step, or while the replay is not over. */
  isAside: boolean;
  isOver: boolean;
  phase: unknown;
  /** How many outcomes had been told when it was made. */
  turn: number;
  /** The entry of the last of those. */
  after?: string;
  /** The step that it was made inside of. */
  parent?: Call;
  offer?: Offer;
  lookedAt: number;
  /** It has been stored as open in this run. */
  isPosted?: boolean;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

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
 * - A failure is told first, and stored once something begins after it. From then on it stands.
 * - Of the waits that have an answer, the one whose answer came first is told first.
 */
export class Journal {
  readonly entries = new Map<string, Entry>();
  /** Set in a run that undoes. */
  owed: Owing = { now: [], hasMore: false };
  readonly loaded: Promise<void>;
  /** A run before this one was still at work when it parked, so this one stays at least until then. */
  stayUntil = 0;
  private readonly writer: JournalWriter;
  private readonly startedAt: number;
  private isLoaded = false;
  private readonly beforeLoad: (() => void)[] = [];

  /** The stored outcomes that are yet to be told, last first. */
  private script: Entry[] = [];
  /** The stored entries without an outcome whose calls have not come. */
  private readonly expected = new Set<Entry>();
  /** The latest step from before the journal. Code that does not come to it may be right, or may have changed. */
  private lastUnordered?: Entry;
  private lastPosition = 0;
  private replayedPosition = 0;
  private isCaughtUp = false;

  private readonly calls = new Map<string, Call>();
  /** How often each name has failed in this run. It may then be called again, as a new entry. */
  private readonly tries = new Map<string, number>();
  private readonly unstarted = new Set<Call>();
  /** Calls with a loose outcome. */
  private readonly loose = new Set<Call>();
  /** Waits, and steps between their own attempts. */
  private readonly waits = new Set<Call>();
  private readonly running = new Map<Call, Promise<void>>();
  /** Set while `close` waits for those. */
  private onRunningEnded?: () => void;
  /** By name, the work of steps that is still going on after its timeout. */
  private readonly overdue = new Map<string, Promise<void>>();
  private readonly attempts = new Map<object, Call>();
  private readonly line: Telling[] = [];
  /** Bad news that the handler has been told, and after which nothing has begun. */
  private unpassed: Entry[] = [];
  /** The place that each failure takes if it comes to stand. */
  private readonly places = new Map<Entry, Pick<Entry, 'position' | 'isLoose'>>();
  /** The entry behind each error that the handler has been told. */
  private readonly errors = new Map<unknown, Entry>();
  private inexact?: Entry;
  /** Resolves once all that must be stored before a step starts has been. Most runs never have one. */
  private barrier?: Promise<void>;

  /** One time for a whole `advance`, so that no timer falls between two readings. */
  private now = 0;
  private turn = 0;
  private lastTold?: string;
  private isInTurn = false;
  private isLooking = false;
  private nudgedAt = -Infinity;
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
    startedAt = host.now(),
  ) {
    this.startedAt = startedAt;
    const fail = (error: unknown): void => host.abort(error);
    this.writer = new JournalWriter(store, fail, () => this.abortReason !== undefined);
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
    const promise = new RaceAwarePromise(
      (resolve, reject) => {
        call.resolve = resolve;
        call.reject = reject;
      },
      {
        onWanted: (isWanted) => this.setWanted(call, isWanted),
        onRaced: () => (call.isRaced = true),
        onLoneWin: () => this.doubtRivalsOf(call),
      },
    );
    const lagMs = this.isInTurn ? 0 : Math.floor(this.host.now() - this.startedAt);
    if (this.isLoaded) this.admit(call, lagMs);
    else this.beforeLoad.push(() => this.admit(call, lagMs));
    return promise;
  }

  /** Stores an entry that no call asks for, with the next change. */
  note(entry: Entry): void {
    this.entries.set(entry.name, entry);
    this.writer.mark(entry, { outlastsCancel: this.options.isUndoing });
  }

  flush(): Promise<void> {
    return this.writer.flush();
  }

  /** A message may have come, or children may have ended. */
  nudge(): void {
    for (const call of this.waits) if (!call.offer) call.lookedAt = -Infinity;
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
      const stored = this.missing();
      const wasSuspended = this.isSuspended;
      this.stop();
      if (this.options.isUndoing) return this.flush();
      if (wasSuspended) isComplete = false;
      else if (stored && this.inexact && !this.abortReason) {
        this.host.hold({ stored: stored.name, called: this.inexact.name, reason: 'errorClass' });
        failure = undefined;
      }
      // The job is done, and the loser of a race holds nothing up.
      for (const call of this.running.keys()) {
        if (!isComplete || call.isWanted) continue;
        (call.request as StepRequest).dismiss?.();
        this.running.delete(call);
      }
      while (this.isRunningAny) await new Promise<void>((end) => (this.onRunningEnded = end));
      if (!isComplete) await Promise.all(this.overdue.values());
      if (failure && !wasSuspended) this.reopen(failure.error, failure.isFinal);
      await this.flush();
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
    const next = this.script.at(-1);
    const called = next && this.calls.get(next.name);
    if (this.search?.missing.size === 0 && !(called && this.mayTellOwed())) {
      this.stop();
      return this.search.end();
    }
    if (called) return this.takeTurn(() => this.replay(called));
    if (!this.isCaughtUp && !this.missing()) {
      this.isCaughtUp = true;
      this.host.onCaughtUp();
    }
    for (const call of this.unstarted) {
      if (this.mayStart(call) && (call.request.kind !== 'step' || this.host.takeSlot()))
        this.start(call);
    }
    if (this.waits.size + this.loose.size + this.line.length === 0 && this.running.size > 0) return;
    if (this.line.length > 0 || this.look()) return this.line[0]?.tell && this.advance();
    if (!this.answerFirst()) this.rest();
  }

  // Taking calls

  private open(entries: Entry[]): void {
    if (this.options.isUndoing) ({ entries, owed: this.owed } = wayToUndo(entries));
    for (const entry of entries) {
      this.entries.set(entry.name, entry);
      if (entry.kind === 'note') continue;
      const isUnordered = entry.isRaw && entry.kind === 'step' && entry.position === undefined;
      if (isUnordered && entry.savedAt! > (this.lastUnordered?.savedAt ?? 0))
        this.lastUnordered = entry;
      entry.isLoose ||= this.options.isUnordered;
      if (entry.isLoose) continue;
      if (isSettled(entry)) this.script.push(entry);
      else if (entry.state === 'open') this.expected.add(entry);
    }
    this.script.sort((a, b) => (b.position as number) - (a.position as number));
    // The positions of loose entries are given out again, so that they leave no gap.
    this.lastPosition = this.script[0]?.position ?? 0;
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
    call.entry = entry;
    call.parent = parent;
    call.isNew = !stored;
    call.isAside = request.within !== undefined;
    this.entries.set(name, entry);
    this.calls.set(name, call);
    this.expected.delete(entry);
    this.quietSince = undefined;
    this.search?.missing.delete(name);

    // It is about to get a place in the order, after the failures that led to it.
    if (entry.isLoose && !request.within && !this.options.isUndoing && this.pass())
      this.raiseBarrier();
    if (!isSettled(entry)) this.enter(this.unstarted, call);
    else if (call.isAside && entry.isLoose) this.tellStored(call);
    else if (entry.isLoose) this.loose.add(call);
    // The handler first gets to put the promise in a race. A step need not wait for that.
    this.beginTurn();
    const isFree = request.kind === 'step' && this.unstarted.has(call) && this.mayStart(call);
    if (isFree && (request.within || this.host.takeSlot())) this.start(call);
  }

  /** The entry's name. A name used twice would silently skip its second step, as in a loop. */
  private nameOf({ name, renamedFrom, within }: CallRequest): string {
    const numbered = (base: string): string => {
      const tries = this.tries.get(name);
      return tries ? `${base} (try ${tries + 1})` : base;
    };
    const own = numbered(name);
    const old = renamedFrom === undefined ? own : numbered(renamedFrom);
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
    Object.assign(call, { lostFrom: set, offer: undefined, lookedAt: -Infinity });
    const { entry } = call;
    if (entry.state !== 'open' || this.options.isUndoing) return;
    // A wait that has begun keeps its end, in case it is awaited again.
    if (call.isNew && set === this.unstarted) return;
    entry.state = 'lost';
    call.isPosted ||= set === this.waits;
    this.writer.mark(entry, { isMoved: true });
  }

  private doubtRivalsOf(winner: Call): void {
    for (const call of [...this.unstarted, ...this.running.keys(), ...this.waits])
      if (call.request.kind === 'receive' && call.turn >= winner.turn) call.doubtedAt ??= this.turn;
  }

  /**
   * A receive that may have lost leaves a message to a newer one, and to the steps that may lead to a newer
   * one. It may also still be awaited, so it takes the message once the handler only waits.
   */
  private givesWay({ doubtedAt, request }: Call): boolean {
    if (doubtedAt === undefined) return false;
    const namesOf = (one: CallRequest): string[] => (one as WaitRequest).names ?? [];
    return [...this.unstarted, ...this.running.keys(), ...this.waits].some((other) => {
      if (other.turn < doubtedAt || !other.isWanted || other.request === request) return false;
      if (other.request.kind === 'step') return !other.isRaced && !this.isWaitingInside(other);
      return namesOf(request).every((name) => namesOf(other.request).includes(name));
    });
  }

  // Replaying

  /** The stored entry whose call the replay needs next. */
  private missing(): Entry | undefined {
    const next = this.script.findLast(({ name }) => !this.calls.has(name));
    return next ?? this.expected.values().next().value;
  }

  /**
   * A `compensate` may use the variable that holds its step's result. But telling that runs the code after the
   * step, which is safe only if the journal shows that the job went on from there to another call.
   */
  private mayTellOwed(): boolean {
    const isOwed = ({ compensation }: Entry): boolean => compensation === 'pending';
    return this.script.some(isOwed) && this.missing() !== undefined;
  }

  private replay(call: Call): void {
    this.replayedPosition = this.script.pop()?.position as number;
    this.tellStored(call);
  }

  private tellStored(call: Call): void {
    const { entry, request } = call;
    if (entry.state === 'done') return this.tellValue(call);
    const { error, isInexact } = request.errorOf(entry);
    if (isInexact) this.inexact = entry;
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
    this.errors.set(error, entry);
    if (request.within) this.calls.delete(entry.name);
    else this.tries.set(request.name, (this.tries.get(request.name) ?? 0) + 1);
    call.reject(error);
  }

  private noteTold(call: Call): void {
    call.isOver = true;
    this.turn++;
    if (!call.request.within) this.lastTold = call.entry.name;
    if (call.entry.isProvisional) this.unpassed.push(call.entry);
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

    const { name } = stored;
    if (this.inexact && (called || this.search?.isHandlerOver))
      return this.hold({ stored: name, called: this.inexact.name, reason: 'errorClass' });
    const isAnyCalled = this.script.some((entry) => this.calls.has(entry.name));
    const former = called?.request.added && formerSelfOf(called.request, this.entries, this.calls);
    if (former && !this.search)
      return this.hold({ stored: former.name, called: called.request.name, reason: 'added' });
    if (called && !(this.search && isAnyCalled))
      return this.hold({ stored: name, called: called.request.name, reason: 'new' });

    // The code no longer has these steps.
    const isBefore = (entry?: Entry): boolean => entry !== undefined && !this.calls.has(entry.name);
    const skipped = this.script.length === 0 ? [...this.expected] : [];
    while (isBefore(this.script.at(-1))) skipped.push(this.script.pop() as Entry);
    const owed = skipped.find(({ compensation }) => compensation === 'pending');
    if (owed && !this.search) {
      const next = this.script.at(-1) ?? [...this.unstarted][0]?.entry;
      return this.hold({ stored: owed.name, called: next?.name ?? '', reason: 'removed' });
    }
    for (const entry of skipped) {
      this.expected.delete(entry);
      this.loosen(entry);
    }
    this.quietSince = undefined;
    this.advance();
  }

  private loosen(entry: Entry): void {
    entry.isLoose = true;
    if (!this.options.isUndoing) this.writer.mark(entry, { isMoved: true });
  }

  // Starting

  private mayStart({ request, isNew, entry }: Call): boolean {
    if (this.options.isUndoing) return this.mayAnswerInUndo(request, entry, isNew);
    if (request.within) return true;
    // A stored wait may have ended before a loose outcome did. Anything else may yet lose to that.
    const mayLose = isNew || request.kind === 'step';
    if (mayLose && this.loose.size > 0 && this.dueLoose().length > 0) return false;
    if (this.isCaughtUp) return true;
    if (this.isInTurn) return false;
    if (isNew && request.added) return !formerSelfOf(request, this.entries, this.calls);
    return this.isAtGap();
  }

  /** Whether the database has lost an outcome that came before the next stored entry. Any call may be its step. */
  private isAtGap(): boolean {
    const next = this.script.at(-1);
    const before = next
      ? [Math.ceil(next.position ?? 0) - 1, next.follows]
      : Array.from(this.expected, ({ follows }) => follows);
    const isStored = (at: number): boolean =>
      [...this.entries.values()].some(({ position }) => position === at);
    return [...new Set(before)].some((at = 0) => at > this.replayedPosition && !isStored(at));
  }

  /** What the failed job was told, or went past, without its being stored as an outcome. */
  private mayAnswerInUndo(request: CallRequest, entry: Entry, isNew: boolean): boolean {
    if (this.isInTurn) return false;
    if (isNew) return !this.isCaughtUp && (request.added === true || this.isAtGap());
    if (request.kind === 'receive') return false;
    // The engine before the journal did not store the end of a sleep or of children.
    return (entry.isRaw === true && request.kind !== 'step') || this.isAtGap();
  }

  private start(call: Call): void {
    const { request, entry, isNew } = call;
    this.unstarted.delete(call);
    call.isAside ||= !this.isCaughtUp;
    const isStoredOpen = request.kind !== 'step' || request.undo !== undefined;
    if (isNew && !call.isAside && (isStoredOpen || !Number.isInteger(this.lastPosition)))
      entry.follows = this.lastPosition || undefined;
    if (isNew && request.added && !request.within && !this.options.isUndoing)
      this.note(noteOfAdded(entry.name, call.after));
    if (isNew && !call.isAside && !request.added && this.lastUnordered) {
      const { name: stored } = this.lastUnordered;
      // It may be called beside this one, later in the turn.
      this.host.afterTurn(() => {
        if (!this.calls.has(stored))
          this.host.warn({ stored, called: request.name, reason: 'new' });
      });
      this.lastUnordered = undefined;
    }
    if (this.options.isUndoing && (isNew || request.kind === 'step')) {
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

  /** Something begins, so the bad news before it stands. Says whether there was any. */
  private pass(): boolean {
    if (this.unpassed.length === 0) return false;
    const passed = this.unpassed.splice(0);
    for (const entry of passed) {
      const isMoved = isSettled(entry);
      if (!isMoved) Object.assign(entry, { state: 'failed', ...this.places.get(entry) });
      entry.isProvisional = undefined;
      this.calls.get(entry.name)?.request.onStand?.();
      this.writer.mark(entry, { isMoved });
    }
    return true;
  }

  private raiseBarrier(): void {
    this.barrier = this.flush();
  }

  private async begin(call: Call<WaitRequest>): Promise<void> {
    const { request, entry } = call;
    if (!request.within && this.pass()) this.raiseBarrier();
    if (this.barrier) await this.barrier;
    if (this.abortReason) return;
    const begun = await request.begin(entry);
    if ('error' in begun) return this.fail(call, begun);
    const dueAt = begun.waitMs === undefined ? undefined : this.host.now() + begun.waitMs;
    Object.assign(entry, { dueAt, error: undefined, isLoose: call.isAside || undefined });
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
    if (!isShort) void this.flush();
  }

  private async attempt(call: Call<StepRequest>): Promise<void> {
    const { request, entry } = call;
    const wasPending = entry.compensation === 'pending';
    const mayBeUnknown = request.undo && !request.isTransactional;
    const hasPassed = !request.within && this.pass();
    if (mayBeUnknown && !wasPending) {
      entry.compensation = 'pending';
      entry.isLoose = call.isAside || undefined;
      this.writer.mark(entry);
    }
    if (hasPassed || (mayBeUnknown && !wasPending)) this.raiseBarrier();
    const before = this.overdue.get(request.name);
    if (before) await before;
    if (this.barrier) await this.barrier;
    const forget = (): void => {
      if (!mayBeUnknown || wasPending) return;
      entry.compensation = undefined;
      this.writer.mark(entry, { outlastsCancel: true });
    };
    if (this.abortReason) return forget();

    let sealed: { telling: Telling; change: Entry } | undefined;
    const attempt = {
      number: (entry.failures ?? 0) + 1,
      entryName: entry.name,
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
        void this.flush();
      }
      this.advance();
    });
    this.overdue.set(request.name, ended);
  }

  // Settling

  private nextPlace(call: Call, isWhole: boolean): Pick<Entry, 'position' | 'isLoose'> {
    if (call.isAside) return { isLoose: true };
    this.lastPosition = isWhole ? Math.floor(this.lastPosition) + 1 : this.lastPosition + FRACTION;
    return { position: this.lastPosition, isLoose: undefined };
  }

  /** Writes an answer into the call's entry, with the next position. */
  private answer(call: Call, answer: Answer, entry = call.entry): Entry {
    const { position, isLoose } = this.nextPlace(call, true);
    entry.state = 'done';
    entry.position = position;
    entry.isLoose = isLoose;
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
    return this.flush().then(() => this.ready(telling, () => this.tellStored(call)));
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
      const place = this.nextPlace(call, true);
      Object.assign(entry, { state: 'failed', isProvisional: !request.within }, place);
      return this.settle(call);
    }
    entry.isLoose = call.isAside || undefined;
    this.post(call);
    await this.flush();
    this.enter(this.waits, call);
  }

  /** Until the failure stands, its entry is stored as open, and a later run tries again. */
  private fail(call: Call, { error, json }: Failure): void {
    const { entry, request } = call;
    const isLoose = call.isAside || entry.compensation !== 'pending';
    Object.assign(entry, { error: json, dueAt: undefined, isLoose });
    this.writer.mark(entry);
    this.places.set(entry, this.nextPlace(call, false));
    const tell = (): void => {
      if (!request.within) this.unpassed.push(entry);
      this.tellError(call, error);
    };
    this.ready(this.reserve(call), tell);
  }

  /** The failures that failed the attempt stand no longer. What followed them may never be called again. */
  private reopen(thrown: unknown, isFinal: boolean): void {
    const reopened = [...causesOf(thrown)].flatMap((error) => {
      const entry = this.errors.get(error);
      if (entry?.state !== 'failed' || entry.isProvisional) return [];
      // A step that has used up its own attempts gets new ones only from a retry by hand.
      return isFinal || !(this.calls.get(entry.name)?.request as StepRequest).retryMs ? entry : [];
    });
    if (reopened.length === 0) return;
    const first = Math.min(...reopened.map(({ position }) => position ?? Infinity));
    const stored = [...this.entries.values()].filter(
      (entry) => isSettled(entry) || this.isStored(entry),
    );
    const later = stored.filter(
      (entry) =>
        entry.kind !== 'note' && !entry.isLoose && (!isSettled(entry) || entry.position! >= first),
    );
    if (later.some(({ compensation }) => compensation === 'pending')) this.note(noteOfWay(stored));
    for (const entry of reopened) entry.state = 'open';
    for (const entry of [...reopened, ...later]) this.loosen(entry);
    // The first is sure to be called again.
    for (const entry of reopened) entry.isLoose = entry.position !== first;
  }

  private isStored({ name, compensation }: Entry): boolean {
    return compensation !== undefined || !this.calls.get(name)?.isNew;
  }

  // Waiting

  /** One that once had a position came after all that still has one. */
  private dueLoose(): Call[] {
    return [...this.loose].filter(({ entry }) => this.isCaughtUp || entry.position === undefined);
  }

  private liveWaits(): Call[] {
    const phase = this.host.phase();
    return [...this.waits].filter((call) => call.phase === phase && !this.givesWay(call));
  }

  /** Asks for the answers that are not known. Says whether the choice among the waits must wait for that. */
  private look(): boolean {
    if (this.isLooking || this.waits.size === 0) return this.isLooking;
    const { now } = this;
    const waits = this.liveWaits();
    // A message that came before a timer ran out must not lose to it.
    for (const { entry } of waits)
      if ((entry.dueAt ?? Infinity) <= now) this.nudgedAt = Math.max(this.nudgedAt, entry.dueAt!);
    const stale = waits.filter(
      ({ request, offer, lookedAt }) =>
        'look' in request && !offer && (lookedAt < this.nudgedAt || lookedAt + POLL_MS <= now),
    ) as Call<WaitRequest>[];
    if (stale.length === 0) return false;
    this.isLooking = true;
    const looks = stale.map(async (call) => {
      call.lookedAt = now;
      const offer = await call.request.look?.(call.entry);
      if (!this.waits.has(call) || this.closing) return;
      call.offer = offer;
      if (!offer && !call.isPosted && (call.entry.dueAt ?? Infinity) > now) this.post(call);
    });
    void Promise.all(looks)
      .catch((error: unknown) => this.host.abort(error))
      .then(() => {
        this.isLooking = false;
        this.advance();
      });
    return true;
  }

  /** Takes up the answer that came first, if there is one. */
  private answerFirst(): boolean {
    const { now } = this;
    let first: Call | undefined;
    let firstAt = Infinity;
    for (const call of [...this.dueLoose(), ...this.liveWaits()]) {
      const at = answeredAt(call, now);
      // A receive that lost a race in a way that cannot be seen must not take the next one's message.
      const isNewer = call.offer?.takes && call.offer.takes === first?.offer?.takes;
      if (isNewer ? call.turn > (first as Call).turn : at < firstAt)
        [first, firstAt] = [call, Math.min(at, firstAt)];
    }
    if (!first || !this.host.takeSlot()) return false;

    const { request, entry, offer } = first;
    this.waits.delete(first);
    this.quietSince = undefined;
    if (this.loose.delete(first)) {
      if (this.isCaughtUp) Object.assign(entry, this.nextPlace(first, true));
      this.own(first, this.settle(first, { isMoved: true }));
    } else if (request.kind === 'step') {
      this.own(first, this.attempt(first as Call<StepRequest>));
      this.beginTurn();
    } else {
      for (const other of offer?.takes ? this.waits : []) {
        if (other.offer?.takes === offer?.takes)
          Object.assign(other, { offer: undefined, lookedAt: -Infinity });
      }
      this.answer(first, offer ?? { isProvisional: entry.kind === 'receive' || undefined });
      this.own(first, this.settle(first, { takes: offer?.takes }));
    }
    return true;
  }

  private isWaitingInside(step: Call): boolean {
    for (const { parent } of this.waits)
      for (let outer = parent; outer; outer = outer.parent) if (outer === step) return true;
    return false;
  }

  private get isWorking(): boolean {
    return this.overdue.size > 0 || this.isRunningAny;
  }

  private get isRunningAny(): boolean {
    for (const call of this.running.keys()) if (!this.isWaitingInside(call)) return true;
    return false;
  }

  /** Nothing can be told now. Waits for a timer, or ends the run if only waits are left. */
  private rest(): void {
    const { now } = this;
    const waits = this.search ? [] : this.liveWaits();
    const dueAt = waits.reduce(
      (first, { entry }) => Math.min(first, entry.dueAt ?? first),
      Infinity,
    );
    const awaited = waits.filter(({ request }) => 'look' in request);
    const wakeAt = Math.min(
      dueAt > now ? dueAt : Infinity,
      awaited.length ? now + POLL_MS : Infinity,
    );
    if (this.isWorking) return void this.waitUntil(wakeAt);
    if (this.host.isBusy()) return void this.waitUntil(now + POLL_MS);

    const next = this.script.at(-1);
    const lacksSlot =
      this.line.length + this.dueLoose().length > 0 ||
      (next !== undefined && this.calls.has(next.name)) ||
      (!this.search && [...this.unstarted].some((call) => this.mayStart(call)));
    if (waits.length === 0 && !lacksSlot) {
      const isBlocked =
        this.unstarted.size + this.loose.size > 0 ||
        this.script.some((e) => this.calls.has(e.name));
      // Otherwise the handler is in plain code.
      if (!isBlocked && !this.search?.isHandlerOver) return;
      this.quietSince ??= now;
      const stored = this.missing();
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
    this.pass();
    const names = new Set(awaited.map(({ entry }) => entry.name));
    for (const call of awaited) if (!call.isPosted) this.post(call);
    // An answer for any other would wake the job again and again.
    for (const entry of this.entries.values()) {
      const isAwaitable = entry.kind === 'receive' || entry.kind === 'children';
      if (!isAwaitable || entry.state !== 'open' || names.has(entry.name)) continue;
      if (ms === 0 || !this.isStored(entry)) continue;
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

function isSettled({ state }: Entry): boolean {
  return state === 'done' || state === 'failed';
}

/** When the call's answer came, or infinity if it has none. */
function answeredAt({ entry, offer }: Call, now: number): number {
  // The engine before the journal gave a step's result ahead of any wait's.
  const isAhead = entry.isRaw && entry.kind === 'step' && !entry.failures;
  if (isSettled(entry)) return (entry.savedAt ?? 0) - (isAhead ? now : 0);
  const dueAt = entry.dueAt ?? Infinity;
  return Math.min(offer?.at ?? Infinity, dueAt <= now ? dueAt : Infinity);
}

/** An error, its causes, and the errors that it gathers. */
function causesOf(thrown: unknown): Set<unknown> {
  const found = new Set([thrown]);
  for (const error of found) {
    const { cause, errors } = (error ?? {}) as { cause?: unknown; errors?: unknown };
    if (cause !== undefined) found.add(cause);
    if (Array.isArray(errors)) for (const one of errors) found.add(one);
  }
  return found;
}
