import type { Executor } from '@pg-queue/common';
import type { Answer, Change, Entry, EntryKind } from './entry.js';
import type { RaceAwarePromise } from './race-aware-promise.js';

// What the journal asks of the code around it: the calls of a job's methods, and the run that they are in.

/** What a replay may do with a call that the stored entries do not expect. */
export interface DeployOptions {
  /** It is new, and jobs in flight make it although they are already past this place. */
  added?: boolean;
  /** With `added`: earlier added calls that it comes before, or that are gone. It is none of them renamed. */
  besides?: readonly string[];
  /** Jobs in flight have stored it under this name. */
  renamedFrom?: string;
}

interface Request extends DeployOptions {
  name: string;
  /** The attempt at the step that it is called inside of. */
  within?: object;
  /** Undoes it, given what is stored, and then calls `mark`, in its transaction if it has one. */
  undo?: (entry: Entry, mark: (via?: Executor) => Promise<void>) => Promise<void>;
  /** Hears that the handler has gone past its failure. */
  onStand?(): void;
  /** The value for the handler, made from what is stored. If it throws, the run is aborted. */
  resultOf(entry: Entry): unknown;
  /** The same for a failure. `isInexact` says that a `catch` could tell it from the first run's. */
  errorOf(entry: Entry): { error: unknown; isInexact?: boolean };
}

/** An error, and its JSON for the journal. */
export interface Failure {
  error: unknown;
  json: string;
}

export interface StepAnswer extends Answer {
  /** It has written through the transaction around it. So it is not stored, and runs again after a rollback. */
  mayRollBack?: boolean;
}

export interface StepFailure extends Failure {
  /** The work may have had its effect all the same. */
  isUnknown?: boolean;
  /** For work that goes on past its timeout: resolves once it has ended or been given up. */
  rest?: Promise<Answer | undefined>;
}

/** One attempt at a step. */
export interface StepAttempt {
  /** Counts from 1. */
  number: number;
  entry: Entry;
  /** For a step that stores itself in its own transaction: gives the change to store there. */
  seal: (answer: Answer) => Change;
}

export interface StepRequest extends Request {
  kind: 'step';
  /** It commits together with its entry, so its outcome is never unknown. */
  isTransactional?: boolean;
  /** For a step with attempts of its own: the wait before the next, or undefined after the last. */
  retryMs?: (failures: number, error: unknown) => number | undefined;
  /** If it rejects, the run is aborted. */
  run(attempt: StepAttempt): Promise<StepAnswer | StepFailure>;
  /** Whether an abort could have reached the work, so that it may have returned early. */
  mayHaveStopped?(): boolean;
  /** Tells a running attempt that nothing waits for it any more. */
  dismiss?(): void;
}

/** An answer that a wait could be given, and when it came. */
export interface Offer extends Answer {
  at: number;
  /** The id of the unread message. */
  takes?: string;
}

export interface WaitRequest extends Request {
  kind: Exclude<EntryKind, 'step' | 'note'>;
  /** The messages that a receive waits for. */
  names?: string[];
  /** Called once in the job's life. Gives how long it may wait at most. If it rejects, the run is aborted. */
  begin: (entry: Entry) => Begun | Promise<Begun>;
  /** Looks for its answer, and changes nothing. If it rejects, the run is aborted. */
  look?(entry: Entry): Promise<Offer | undefined>;
}

export type Begun = { waitMs?: number } | Failure;

export type CallRequest = StepRequest | WaitRequest;

/** One call of `step`, `sleep`, `receive` or `children`, until the handler has been told its outcome. */
export interface Call<Request extends CallRequest = CallRequest> {
  request: Request;
  entry: Entry;
  /** No earlier run has stored its entry. */
  isNew: boolean;
  /** Where it goes back to when it has lost a race and is awaited again. */
  lostFrom?: Set<Call>;
  isWanted: boolean;
  isRaced?: boolean;
  promise: RaceAwarePromise<unknown>;
  /** For a receive: the turn in which it may have lost a race, inside a promise that cannot be seen into. */
  doubtedAt?: number;
  /** It gets no position, as it goes on inside a step, or while the replay is not over. */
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

/** Why a replay cannot go on. */
export interface Mismatch {
  /** The stored step or wait that the code did not come to. */
  stored: string;
  /** What the code calls in its place, or the step whose error it took another way. */
  called: string;
  reason: 'new' | 'added' | 'kind' | 'removed' | 'errorClass';
}

/** The run that a journal serves. */
export interface JournalHost {
  /** The database's clock, or a little behind it. */
  now(): number;
  /** Calls back once the handler has done all that it can do without waiting. */
  afterTurn(callback: () => void): void;
  /** Gives the way to clear the timer. */
  setTimer(callback: () => void, ms: number): () => void;
  /** Changes when the handler has returned to its wrappers, which ends the waits that it left open. */
  phase(): unknown;
  /** How long a run with only waits left stays for anything, and how long for a wait that may end soon. */
  linger(entries: number): { leastMs: number; mostMs: number };
  /** The run is doing something that parking would cut off. */
  isBusy(): boolean;
  leaveSlot(): void;
  /** Says whether the run has a slot. If not, the host calls `advance` once it has. */
  takeSlot(): boolean;
  /** Ends the run, to go on in `ms`, which may be infinite, or earlier if an awaited answer comes. */
  park(ms: number, awaited: string[]): void;
  hold(mismatch: Mismatch): void;
  /** A new call starts before a stored step, where unchanged code could do so too. */
  warn(stored: Entry, called: CallRequest): void;
  /** Fails the attempt. The host calls `abort` on the journal in turn. */
  abort(error: unknown): void;
  /** Ends an aborted run whose handler is left waiting. */
  giveUp(): void;
  /** The handler has gone on after its run had parked or been held. */
  onLateCall(isReturn?: boolean): void;
}
