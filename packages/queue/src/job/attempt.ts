import type { Executor, PgQueueError } from '../../../common/src/index.js';
import type { Claim, ClaimedRow } from '../claim/claim.js';

const NO_META: Readonly<Record<string, string>> = Object.freeze({});

/** The engine's record of one claimed job, from its claim until its outcome is stored. */
export class Attempt {
  readonly id: string;
  readonly number: number;
  readonly maxAttempts: number;
  /** Epoch milliseconds on the database's clock. */
  readonly createdAt: number;
  readonly dueAt: number;
  readonly group: string | undefined;
  readonly orderingKey: string | undefined;
  readonly meta: Readonly<Record<string, string>>;
  readonly inFlow: boolean;
  readonly hasSteps: boolean;

  /** Set once its handler has been called. */
  run?: { attemptAborted(): void };
  abortReason?: PgQueueError;
  /** Set by `job.fail`, which a batch also calls for a payload that its schema rejects. */
  failure?: { error: unknown };
  snoozeMs?: number;
  /** Set by `job.sleep`, which ends the run even if the handler catches its error. */
  sleepMs?: number;
  /** Set by `job.completeWith`, whose failure fails the attempt even if the handler catches it. */
  completion?: 'pending' | 'committed' | { error: unknown };
  /** Writes that must end before the outcome is decided. It never rejects. */
  pendingWrites?: Promise<unknown>;
  /** Those that `completeWith` and steps have open. */
  transactions?: Set<Executor>;
  hasUnsavedProgress = false;
  isOver = false;
  /** A large payload, which is parsed only when its job starts. */
  payloadJson?: string;

  private payload: unknown;
  private controller?: AbortController;

  constructor(
    readonly claim: Claim,
    row: ClaimedRow,
    handlerMaxAttempts: number,
  ) {
    const extras = row[5];
    this.id = row[0];
    this.number = row[1];
    this.createdAt = row[2];
    this.dueAt = row[3] || row[2];
    this.payload = row[4];
    this.group = extras?.[0] || undefined;
    this.orderingKey = extras?.[1] ?? undefined;
    this.maxAttempts = extras?.[2] ?? handlerMaxAttempts;
    this.meta = extras?.[3] ?? NO_META;
    this.inFlow = extras?.[4] ?? false;
    this.hasSteps = extras?.[5] ?? false;
    if (this.isLast) claim.isUrgent = true;
    if (claim.wakes === 'nobody' && (this.orderingKey || this.inFlow)) claim.wakes = 'here';
  }

  get isLast(): boolean {
    return this.number >= this.maxAttempts;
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
    return payloadJson === undefined ? payload : JSON.parse(payloadJson);
  }

  dropPayload(): void {
    this.payload = this.payloadJson = undefined;
  }

  abort(reason: PgQueueError): void {
    if (this.abortReason || this.isOver) return;
    this.abortReason = reason;
    this.controller?.abort(reason);
    this.run?.attemptAborted();
  }

  awaitWrite(write: Promise<unknown>): void {
    this.pendingWrites = Promise.allSettled([this.pendingWrites, write]).then(() => undefined);
  }
}

/** Names the job in a log line. */
export function describe({ id, claim }: Attempt): string {
  return `Job ${id} of "${claim.queue}"`;
}
