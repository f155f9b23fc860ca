import type { AsyncResource } from 'node:async_hooks';
import {
  clearTimeout,
  type Executor,
  MAX_TIMER_MS,
  PgQueueError,
  setTimeout,
} from '@pg-queue/common';
import { backoffBy, type BackoffFormula, type BackoffFunction } from '../../model/backoff.js';
import { parseStored } from '../../model/codec.js';
import type { HandlerSettings } from '../../model/handler-options.js';
import type { StoredResult } from '../../model/stored-result.js';
import type { Claim } from './claim.js';

const NO_META: Readonly<Record<string, string>> = Object.freeze({});

/** A job as take_jobs encodes it. A plain one ends with its payload. */
export type ClaimedJob = [
  /** See id_json. */
  id: number | string,
  attempt: number,
  ageMicros: number,
  /** In epoch milliseconds, or 0 if it was due when it was created. */
  dueAt: number,
  /** A large payload is null here, and arrives in a row of its own. */
  payload: unknown,
  group?: string | null,
  orderingKey?: string | null,
  /** Fields that most jobs do not have. */
  rest?: {
    maxAttempts?: number | null;
    backoff?: BackoffFormula<number>;
    meta?: Record<string, string> | null;
    inFlow: boolean;
    hasSteps?: boolean;
    /** The reply of load_steps, in a small claim. */
    steps?: object;
    version?: number;
    compensatesId?: string;
    /** In epoch milliseconds. */
    deadline?: number;
  } | null,
  kind?: string,
];

/** The handler for which a job was claimed. */
export interface AttemptHandler {
  readonly options: HandlerSettings;
  isStopped?: boolean;
}

/** What an attempt tells the run that it is part of. */
export interface AttemptRun {
  /** The handler has returned or thrown, though wrappers around it may still run. */
  readonly hasReturned: boolean;
  /** The wrappers have too, and the run waits only for the writes that are under way. */
  readonly isSettled: boolean;
  /** Unset once the run has ended. */
  readonly jobs?: readonly { payload: unknown }[];
  /** Called in place of ending the run when the handler begins to wait. */
  onSuspend?: () => void;
  /** The async context that its wrappers have entered. Unset once the run has ended. */
  readonly asyncContext?: AsyncResource;
  attemptAborted(): void;
  /** Its `completeWith` has committed. */
  committed(attempt: Attempt, result: StoredResult): void;
  /** It has begun to wait, so its handler will not return. `isAtOnce` gives up on its wrappers too. */
  suspend(isAtOnce?: boolean): void;
  readonly startedAt: number;
  readonly isStopping: boolean;
  /** Lets another run have its slot, while it only waits. */
  leaveSlot(): void;
  /** Says whether it has a slot. If not, its workflow is advanced once it has. */
  takeSlot(): boolean;
}

/** What a run tells the steps and waits of an attempt. */
export interface AttemptWorkflow {
  /** The run has settled. Resolves once the steps have ended too, and never rejects. */
  close(failure?: { error: unknown }): Promise<void>;
  onAbort(reason: PgQueueError): void;
  /** The handler has returned or thrown, although its run had ended for a wait. */
  onReturn(): void;
  advance(): void;
}

/** The engine's record of one claimed job, from its claim until its outcome is stored. */
export class Attempt {
  readonly id: string;
  /** A workflow's count starts again when a wait ends. */
  number: number;
  readonly maxAttempts: number;
  readonly backoff: BackoffFunction;
  readonly kind: string | undefined;
  readonly createdAtMicros: number;
  /** Epoch milliseconds on the database's clock. */
  readonly dueAt: number;
  readonly group: string | undefined;
  readonly orderingKey: string | undefined;
  readonly meta: Readonly<Record<string, string>>;
  readonly inFlow: boolean;
  readonly hasSteps: boolean;
  /** Its steps as they are stored, if they came with the claim. */
  claimedSteps?: object;
  /** The version of the handler that first took the job. */
  readonly version: number;
  /** Set if this job runs the compensations of another, to that one's id. */
  readonly compensatesId: string | undefined;
  /** Epoch milliseconds on the database's clock. */
  readonly deadline: number | undefined;

  /** Set from the call of its handler until its run ends, and for a workflow after that too. */
  run?: AttemptRun;
  // A field with `declare` takes no memory until it is set, and a plain job sets none.
  /** Set once it has steps or waits. */
  declare workflow?: AttemptWorkflow;
  declare abortReason?: PgQueueError;
  /** Set by `job.fail`, which a batch also calls for a payload that its schema rejects. */
  declare failure?: { error: unknown };
  /** Hears of `job.fail` and of an abort. It must not throw. */
  declare onFailure?: (error: unknown) => void;
  declare snoozeMs?: number;
  /** Set when a wait ends the run. It is infinite if no wait has a timeout. */
  declare sleepMs?: number;
  /** One of those waits is for a message or for children. */
  declare isParked?: boolean;
  /**
   * The last outcomes that it has stored in its journal, and the waits that it has parked in. Postgres can lose a
   * commit and keep the claim, so these must still be there when it stores more, completes or waits. A change
   * makes a new list.
   */
  declare reliedOn?: string[];
  /**
   * Set by `completeWith`, whose failure fails the attempt even if the handler catches it. The attempt
   * is blameless if its batch was refused because of another job.
   */
  declare completion?: 'pending' | 'committed' | { error: unknown; isBlameless: boolean };
  /** Writes that must end before the outcome is decided. It never rejects. */
  declare pendingWrites?: Promise<unknown>;
  /**
   * The transactions that `completeWith` and steps have open, each with the way to roll it back.
   */
  declare transactions?: Map<Executor, (reason: Error) => void>;
  hasUnsavedProgress = false;
  linesLogged = 0;
  /** It has had its one outcome. After `completeWith`, its handler may still be running. */
  hasOutcome = false;
  private hasEnded = false;
  /** A large payload, which is parsed only when its job starts. */
  payloadJson?: string;

  private payload: unknown;
  declare private deadlineTimer?: NodeJS.Timeout;
  declare private controller?: AbortController;

  constructor(
    readonly claim: Claim,
    [id, number, ageMicros, dueAt, payload, group, orderingKey, rest, kind]: ClaimedJob,
    readonly handler: AttemptHandler,
  ) {
    this.id = String(id);
    this.number = number;
    this.createdAtMicros = claim.claimedAtMicros - ageMicros;
    this.dueAt = dueAt || this.createdAt;
    this.payload = payload;
    this.group = group || undefined;
    this.orderingKey = orderingKey ?? undefined;
    this.maxAttempts = rest?.maxAttempts ?? handler.options.maxAttempts;
    this.backoff = rest?.backoff ? backoffBy(rest.backoff) : handler.options.backoff;
    this.kind = kind;
    this.meta = rest?.meta ?? NO_META;
    this.inFlow = rest?.inFlow ?? false;
    this.hasSteps = rest?.hasSteps ?? false;
    this.claimedSteps = rest?.steps;
    this.version = rest?.version ?? 1;
    this.compensatesId = rest?.compensatesId;
    this.deadline = rest?.deadline;
    if (this.isLast) claim.isUrgent = true;
    if (this.inFlow) claim.hasFlowJobs = true;
    if (claim.wakes === 'nobody' && (this.orderingKey || this.inFlow)) claim.wakes = 'here';
  }

  /** The id that the handler sees. A job that compensates another stands in for it. */
  get shownId(): string {
    return this.compensatesId ?? this.id;
  }

  /** In epoch milliseconds. */
  get createdAt(): number {
    return Math.floor(this.createdAtMicros / 1000);
  }

  get hasStarted(): boolean {
    return this.run !== undefined || this.hasEnded;
  }

  get isLast(): boolean {
    return this.number >= this.maxAttempts;
  }

  get isExpired(): boolean {
    return this.deadline !== undefined && this.deadline <= this.claim.now();
  }

  /** Whether it may still write: it has not been aborted, and has no outcome yet. */
  get isActive(): boolean {
    return !this.abortReason && !this.hasOutcome;
  }

  /** Whether anyone has asked for its signal. */
  get hasSignal(): boolean {
    return this.controller !== undefined;
  }

  /** Made on first use: most handlers never look, and a controller costs more than a no-op job. */
  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.abortReason) this.controller.abort(this.abortReason);
    return this.controller.signal;
  }

  /** Hands the payload over, so that it is freed with its job and not with the whole claim. */
  takePayload(): unknown {
    const { payload, payloadJson } = this;
    this.dropPayload();
    return payloadJson === undefined ? payload : parseStored(payloadJson);
  }

  dropPayload(): void {
    this.payload = this.payloadJson = undefined;
  }

  abort(reason: PgQueueError): void {
    if (this.abortReason || this.hasEnded) return;
    this.abortReason = reason;
    this.onFailure?.(reason);
    this.controller?.abort(reason);
    this.workflow?.onAbort(reason);
    this.run?.attemptAborted();
  }

  /** Aborts it at its deadline, if it has one. */
  watchDeadline(): void {
    if (this.deadline === undefined || this.hasOutcome) return;
    const leftMs = Math.min(Math.ceil(this.deadline - this.claim.now()), MAX_TIMER_MS);
    if (leftMs > 0) this.deadlineTimer = setTimeout(() => this.watchDeadline(), leftMs);
    else this.abort(new PgQueueError('JOB_EXPIRED', 'The job did not end by its deadline.'));
  }

  /** Called when its run ends. */
  end(): void {
    if (this.deadlineTimer) clearTimeout(this.deadlineTimer);
    this.hasEnded = true;
    this.onFailure = undefined;
    // The claim keeps its attempts. Only a handler that was left waiting may still need this.
    if (this.sleepMs === undefined) this.workflow = undefined;
    if (!this.transactions) return;
    for (const rollBack of this.transactions.values()) rollBack(this.abortReason ?? notOwned(this));
  }

  /** Throws once the attempt has been aborted or has its outcome. */
  assertActive(): void {
    if (this.abortReason) throw this.abortReason;
    if (this.hasOutcome) throw notOwned(this);
  }

  awaitWrite(write: Promise<unknown>): void {
    this.pendingWrites = Promise.allSettled([this.pendingWrites, write]).then(() => undefined);
  }
}

export function notOwned({ id }: Attempt): PgQueueError {
  return new PgQueueError(
    'JOB_LOST',
    `Job ${id} has ended, was cancelled or now belongs to another process, so this write was refused.`,
  );
}

/** Names the job in a log line. */
export function describe({ id, claim, kind }: Attempt): string {
  return `Job ${id} of "${claim.queue}"${kind === undefined ? '' : ` (${kind})`}`;
}
