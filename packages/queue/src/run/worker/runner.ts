import {
  clearTimeout,
  performance,
  PgQueueError,
  setImmediate,
  setTimeout,
} from '@pg-queue/common';
import type { HandlerSettings } from '../../model/handler-options.js';
import type { Attempt, AttemptHandler } from '../ownership/attempt.js';
import type { Claim } from '../ownership/claim.js';
import { AttemptBuffer } from './attempt-buffer.js';
import { PrefetchEstimator } from './prefetch-estimator.js';
import { Run, type RunContext, type Slots } from './run.js';

/** Jobs that were claimed ahead and have sat this long go back to the queue, uncounted. */
const HOLD_MS = 100;
/** After starting jobs for this long, the runner yields to the event loop. */
const LONGEST_FILL_MS = 20;
/** A job of a newer version goes back for at least the first, the second longer than the last, and at most the third. */
const NEWER_JOB_MS = { least: 1000, apart: 5, most: 300_000 };

const contextOf = (attempt: Attempt): RunContext => attempt.handler as RunContext;

/** Runs one queue's claimed jobs in its slots, and hands back those that cannot start in time. */
export class Runner implements Slots {
  prefetch = new PrefetchEstimator(1, 1);
  concurrency = 1;
  /** The most jobs in one run. */
  runSize = 1;
  /** Called whenever there may be room for more jobs. */
  onRoom: () => void = () => undefined;
  /** Called when the database has taken back a job that was due at this epoch millisecond. */
  onHandedBack: (dueAt: number) => void = () => undefined;
  /** How many unstarted jobs are being handed back. A claim made meanwhile would overtake them. */
  handingBack = 0;
  isStopped = false;
  private readonly buffer = new AttemptBuffer();
  /** In the order in which they took their slots. */
  private readonly runs = new Set<Run>();
  /** Runs that only wait, and have no slot. */
  private readonly resting = new Set<Run>();
  /** Those of them that want one again. They go before the buffer. */
  private readonly waking = new Set<Run>();
  private batchWaitMs = 0;
  private bufferTimer?: NodeJS.Timeout;
  private timeoutTimer?: NodeJS.Timeout;
  private timeoutAt = Infinity;
  /** The shortest timeout of any run so far. */
  private leastTimeoutMs = Infinity;
  /** Each resolves a caller of `idle`, if its runs have ended. */
  private readonly idleChecks = new Set<() => void>();
  private lastLateAt = 0;
  private newerJobDueAt = 0;
  private isYielding = false;

  /** Runs that are under way go on, even if there are now too many. */
  configure({ concurrency, batch }: Pick<HandlerSettings, 'concurrency' | 'batch'>): void {
    this.concurrency = concurrency;
    this.runSize = batch?.size ?? 1;
    this.batchWaitMs = batch?.wait ?? 0;
    this.prefetch = new PrefetchEstimator(concurrency, this.runSize);
    this.fill(performance.now());
  }

  /** How many more jobs fit in the free slots. Negative when jobs wait for a slot. */
  get room(): number {
    return (this.concurrency - this.runs.size) * this.runSize - this.buffer.length;
  }

  /** How many more jobs would start at once. */
  get free(): number {
    return Math.max(0, this.room);
  }

  holdUntil(receivedAt: number): number {
    return receivedAt + this.batchWaitMs + HOLD_MS;
  }

  accept(claim: Claim): void {
    this.buffer.add(claim);
    this.fill(performance.now());
    // A last attempt must not wait in the buffer. If a waiting batch has taken its slot, hand the
    // claim back.
    if (claim.isUrgent && claim.attempts.some(({ isLast, hasStarted }) => isLast && !hasStarted)) {
      claim.startBy = 0;
      this.fill(performance.now());
    }
  }

  /**
   * Starts no job until the event loop has turned. Handlers that never wait for I/O would otherwise
   * empty the buffer before the next claim is even sent, instead of while Postgres works on it.
   */
  yieldOnce(): void {
    if (this.room < 0) this.yield();
  }

  /** Starts no more jobs. Resolves when none is running. */
  async stop(): Promise<void> {
    this.isStopped = true;
    this.fill(performance.now());
    await this.idle();
    clearTimeout(this.timeoutTimer);
    clearTimeout(this.bufferTimer);
  }

  /** Resolves when this handler has no run, or without one when none has. */
  idle(handler?: AttemptHandler): Promise<void> {
    return new Promise((resolve) => {
      const check = (): void => {
        for (const runs of [this.runs, this.resting])
          for (const { context } of runs) if (context === (handler ?? context)) return;
        this.idleChecks.delete(check);
        resolve();
      };
      this.idleChecks.add(check);
      check();
    });
  }

  abortAll(reason: PgQueueError): void {
    for (const run of [...this.runs, ...this.resting]) run.abort(reason);
  }

  /** Hands back the jobs that were aborted or whose handler has stopped, which might otherwise wait long for their batch to fill. */
  dropAborted(): void {
    const now = performance.now();
    for (const attempt of this.buffer.takeAborted()) this.handBack(attempt, now);
    this.fill(now);
  }

  abandonAll(): void {
    for (const run of [...this.runs, ...this.resting]) run.abandon();
  }

  leave(run: Run): void {
    if (!this.runs.delete(run)) return;
    const now = performance.now();
    this.resting.add(run);
    this.prefetch.ran(now - run.slotTakenAt);
    this.fill(now);
  }

  take(run: Run): boolean {
    if (!this.resting.has(run)) return true;
    if (this.runs.size >= this.concurrency) {
      this.waking.add(run);
      return false;
    }
    this.resting.delete(run);
    this.waking.delete(run);
    run.slotTakenAt = performance.now();
    this.runs.add(run);
    this.watchTimeout(run);
    return true;
  }

  private yield(): void {
    if (this.isYielding) return;
    this.isYielding = true;
    setImmediate(() => {
      this.isYielding = false;
      this.fill(performance.now());
    });
  }

  private fill(startOfCall: number): void {
    const { buffer, runs } = this;
    for (const run of this.waking) {
      if (!this.take(run)) break;
      run.attempts[0]?.workflow?.advance();
    }
    for (let now = startOfCall; ;) {
      while (buffer.first && !this.mayStart(buffer.first, now)) this.handBack(buffer.take(), now);
      if (runs.size >= this.concurrency || !this.hasFullRun(now)) break;

      if (this.isYielding && !buffer.hasUrgent) break;

      const attempts = [buffer.take()];
      while (attempts.length < this.runSize && buffer.first) {
        if (this.mayStart(buffer.first, now)) attempts.push(buffer.take());
        else this.handBack(buffer.take(), now);
      }
      const run = new Run(attempts, now, contextOf(attempts[0] as Attempt));
      runs.add(run);
      run.start();
      now = performance.now();
      this.prefetch.started(now - run.startedAt);
      this.watchTimeout(run);
      if (runs.size >= this.concurrency) break;
      if (now - startOfCall > LONGEST_FILL_MS) this.yield();
    }
    this.watchBuffer();
    this.onRoom();
  }

  private mayStart(
    { claim, abortReason, version, isExpired, handler }: Attempt,
    now: number,
  ): boolean {
    // An expired job dies as it is handed back.
    if (isExpired || version > handler.options.version || handler.isStopped) return false;
    // What was claimed behind a late job goes back with it, so that the queue keeps its order.
    const isInTime =
      (now <= claim.startBy || this.hasSlotFor(claim)) && claim.sentAt > this.lastLateAt;
    return isInTime && !abortReason && !this.isStopped && claim.term.isSafeAt(now);
  }

  /**
   * A job that has a free slot is late only because the event loop was busy. It starts anyway,
   * since handing it back would only get it claimed again.
   */
  private hasSlotFor(claim: Claim): boolean {
    if (claim.isUrgent || this.runs.size >= this.concurrency) return false;
    return this.batchWaitMs > 0 || this.room >= 0;
  }

  private hasFullRun(now: number): boolean {
    const { buffer } = this;
    if (buffer.length >= this.runSize) return true;
    const waitingSince = buffer.first?.claim.receivedAt;
    return (
      waitingSince !== undefined && (buffer.hasUrgent || now >= waitingSince + this.batchWaitMs)
    );
  }

  private handBack(attempt: Attempt, now: number): void {
    if (now > attempt.claim.startBy) {
      this.prefetch.reset();
      this.lastLateAt = now;
    }
    attempt.dropPayload();
    this.handingBack++;
    const onSent = (): void => {
      this.handingBack--;
      this.onHandedBack(attempt.dueAt);
    };
    const delayMs =
      attempt.version > attempt.handler.options.version ? this.delayForNewer(now) : undefined;
    contextOf(attempt).record({ attempt, kind: 'released', runMs: 0, delayMs, onSent });
  }

  /** Spaces out the jobs that this process cannot run, so that many of them do not keep it busy. */
  private delayForNewer(now: number): number {
    const { least, apart, most } = NEWER_JOB_MS;
    const delayMs = Math.ceil(Math.min(most, Math.max(least, this.newerJobDueAt + apart - now)));
    this.newerJobDueAt = now + delayMs;
    return delayMs;
  }

  ended(run: Run, now: number): void {
    if (this.runs.delete(run)) this.prefetch.ran(now - run.slotTakenAt);
    else if (this.resting.delete(run)) this.waking.delete(run);
    this.fill(now);
    if (this.idleChecks.size > 0) for (const check of this.idleChecks) check();
  }

  /** Looks again when the first buffered job's batch has waited enough, or its time is up. */
  private watchBuffer(): void {
    const claim = this.buffer.first?.claim;
    if (this.bufferTimer || !claim) return;
    const now = performance.now();
    const batchAt = claim.receivedAt + this.batchWaitMs;
    const at = now < batchAt || this.room > 0 ? Math.min(batchAt, claim.startBy) : claim.startBy;
    this.bufferTimer = setTimeout(
      () => {
        this.bufferTimer = undefined;
        this.fill(performance.now());
      },
      Math.max(1, at - now + 1),
    );
  }

  /** One timer serves all runs, since a timer for each would cost more than a quick job. */
  private watchTimeout({ context: { options }, slotTakenAt }: Run): void {
    if (options.timeout === false) return;
    this.leastTimeoutMs = Math.min(this.leastTimeoutMs, options.timeout);
    if (slotTakenAt + options.timeout >= this.timeoutAt) return;
    this.timeoutAt = slotTakenAt + options.timeout;
    clearTimeout(this.timeoutTimer);
    this.timeoutTimer = setTimeout(
      () => this.abortLate(),
      Math.max(1, Math.ceil(this.timeoutAt - performance.now())),
    );
  }

  private abortLate(): void {
    const now = performance.now();
    this.timeoutAt = Infinity;
    for (const run of this.runs) {
      if (run.slotTakenAt + this.leastTimeoutMs >= this.timeoutAt) return;
      const { timeout } = run.context.options;
      if (timeout === false || run.slotTakenAt + timeout > now) this.watchTimeout(run);
      else
        run.abort(
          new PgQueueError('JOB_TIMEOUT', `The handler ran past its timeout of ${timeout} ms.`),
        );
    }
  }
}
