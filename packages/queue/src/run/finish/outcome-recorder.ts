import { setTimeout as sleep } from 'node:timers/promises';
import { Subject } from 'rxjs';
import {
  Batcher,
  clearTimeout,
  hasCode,
  type Logger,
  messageOf,
  performance,
  RetryLog,
  sendInHalves,
  setImmediate,
  setTimeout,
} from '@pg-queue/common';
import type { ListenerConnection } from '@pg-queue/notifier';
import { type QueueDatabase, timeoutFor } from '../../store/calls/queue-database.js';
import {
  isDataError,
  isLockTimeout,
  isStatementTimeout,
} from '../../store/pool/database-errors.js';
import { describe } from '../ownership/attempt.js';
import type { Claim } from '../ownership/claim.js';
import type { LeaseTerm } from '../ownership/lease-term.js';
import { lockedJobs, recordOutcomes } from './calls.js';
import { argumentsFor, countByClaim, withoutText } from './outcome-batch.js';
import type { Outcome } from './outcome.js';

/**
 * A weight is roughly a size in bytes. This one lets a batch hold 5,000 outcomes without results.
 */
const PLAIN_WEIGHT = 1600;
const BATCH_WEIGHT = 8_000_000;
const LONGEST_TIMEOUT_MS = 600_000;
/** How long outcomes that are not urgent collect, once one has just been sent. */
const COLLECT_MS = 20;
/** After a sign that callers wait for jobs' ends, every outcome is urgent for this long. */
const WATCHED_MS = 60_000;
/** From this many jobs, the outcomes of a claim are worth statements of their own. */
const LARGE_CLAIM = 100;
const RETRY_MS = 250;
const DEFERRED_RETRY_MS = 1000;
/** How long a part of a batch waits for a lock. The whole has already waited in vain. */
const PART_WAIT_MS = 20;
const LOCKED = 'Another transaction has locked it, or something that its end changes.';

function weigh({ result, error }: Outcome): number {
  if (typeof result === 'string') return PLAIN_WEIGHT + result.length;
  return error ? PLAIN_WEIGHT + error.message.length + (error.stack?.length ?? 0) : PLAIN_WEIGHT;
}

/**
 * Stores the outcomes of all of a process's queues, in batches. It keeps trying while the database
 * is away, so a job that has run is not run again for that.
 */
export class OutcomeRecorder {
  /** Each batch, once the database has it. Outcomes of a lost lease are dropped, and not in it. */
  readonly recorded$ = new Subject<readonly Outcome[]>();
  /** The claims that those batches touched. */
  readonly progressed$ = new Subject<Iterable<Claim>>();
  private readonly plain = this.createBatcher();
  /**
   * Ending a flow's job can take long or wait for a lock, so claims with such jobs have their own
   * batches.
   */
  private readonly ofFlows = this.createBatcher();
  /**
   * Ending a job with an ordering key and admitting the next takes longer than claiming it, so every
   * other large claim of such jobs is recorded here, beside the rest.
   */
  private readonly ofLines = this.createBatcher();
  /** Outcomes that cannot be stored just now. They are retried here, and hold up no others. */
  private readonly deferred: Batcher<Outcome>;
  private readonly collected: Outcome[] = [];
  private collectTimer?: NodeJS.Timeout;
  private lastSingleAt = -Infinity;
  private watchedAt = -Infinity;
  private readonly failures: RetryLog;
  private readonly deferrals: RetryLog;
  private readonly abandoned = new AbortController();

  constructor(
    private readonly database: QueueDatabase,
    private readonly connection: ListenerConnection,
    private readonly logger: Logger,
  ) {
    this.failures = new RetryLog('Recording job outcomes', logger);
    this.deferrals = new RetryLog('Recording one outcome', logger);
    this.deferred = new Batcher({
      send: (batch) => this.pause(DEFERRED_RETRY_MS).then(() => this.send(batch)),
      weigh,
      maxWeight: BATCH_WEIGHT,
    });
  }

  /** Workers claim nothing while this is so, which bounds the backlog. */
  get isFull(): boolean {
    return this.backlog > 2.5 * BATCH_WEIGHT;
  }

  add(outcome: Outcome): void {
    const { attempt } = outcome;
    attempt.hasOutcome = true;
    const mayWait =
      attempt.claim.wakes === 'nobody' &&
      (attempt.completion === 'committed' || this.isInTrickle(outcome));
    if (mayWait) this.collect(outcome);
    else this.batcherFor(attempt.claim).add(outcome);
  }

  /** Call when a job that someone waits for has changed, in any process. */
  noteWatchers(): void {
    this.watchedAt = performance.now();
  }

  async idle(): Promise<void> {
    clearTimeout(this.collectTimer);
    this.releaseCollected();
    await Promise.all([this.plain.idle(), this.ofFlows.idle(), this.ofLines.idle()]);
    await this.deferred.idle();
  }

  /** Stops retrying. What is left is rescued as if the process had died. */
  abandon(): void {
    this.abandoned.abort();
    if (this.backlog === 0) return;
    this.logger.warn(
      'Some outcomes could not be recorded before shutdown. Their jobs will run again.',
    );
  }

  private get backlog(): number {
    return this.plain.backlog + this.ofFlows.backlog + this.ofLines.backlog + this.deferred.backlog;
  }

  /** A claim keeps to one, since the batch that closes it must know that all its other outcomes are stored. */
  private batcherFor({ hasFlowJobs, wakes, attempts, ticket }: Claim): Batcher<Outcome> {
    if (hasFlowJobs) return this.ofFlows;
    const isLargeInLines = wakes === 'here' && attempts.length >= LARGE_CLAIM;
    return isLargeInLines && ticket % 2 === 1 ? this.ofLines : this.plain;
  }

  /**
   * Whether this is one of many jobs that are claimed singly and complete in quick succession, with
   * nobody waiting for them. A last attempt never is, since a crash would leave its job dead.
   */
  private isInTrickle({ attempt, kind, result }: Outcome): boolean {
    if (attempt.claim.attempts.length > 1 || attempt.isLast) return false;
    if (kind !== 'completed' || result !== undefined) return false;
    const [before, now] = [this.lastSingleAt, performance.now()];
    this.lastSingleAt = now;
    return now - before < COLLECT_MS / 2 && now - this.watchedAt > WATCHED_MS;
  }

  /**
   * These jobs have completed and no other job waits for them, so moving them to the archive is not
   * urgent. They end one by one, and a statement for each would add much to what they cost.
   */
  private collect(outcome: Outcome): void {
    this.collected.push(outcome);
    if (!this.collectTimer) this.releaseCollected();
  }

  private releaseCollected(): void {
    this.collectTimer =
      this.collected.length > 0
        ? setTimeout(() => this.releaseCollected(), COLLECT_MS).unref()
        : undefined;
    for (const outcome of this.collected.splice(0)) this.plain.add(outcome);
  }

  private createBatcher(): Batcher<Outcome> {
    const send = async (batch: Outcome[]): Promise<void> => {
      await this.send(batch);
      for (const outcome of batch) outcome.onSent?.();
    };
    return new Batcher({ send, weigh, maxWeight: BATCH_WEIGHT });
  }

  private send(batch: Outcome[]): Promise<void> {
    return sendInHalves(batch, {
      send: (some) => this.sendTogether(some, some === batch ? undefined : PART_WAIT_MS),
      blamesAnItem: (error) =>
        isDataError(error) || isStatementTimeout(error) || isLockTimeout(error),
      fail: ([outcome], error) =>
        isLockTimeout(error)
          ? this.defer(outcome!, LOCKED)
          : this.sendWithoutText(outcome!, messageOf(error)),
    });
  }

  private async sendTogether(batch: Outcome[], waitMs?: number): Promise<void> {
    // A new term begins only after the last is known to be lost, so the rest share one term.
    const outcomes = batch.filter(({ attempt }) => !attempt.claim.term.isLost);
    const term = outcomes[0]?.attempt.claim.term;
    const counts = countByClaim(batch);
    if (term && !(await this.store(term, outcomes, waitMs))) return;

    for (const [claim, count] of counts) {
      claim.unrecorded -= count;
      if (claim.unrecorded === 0) claim.close();
    }
    if (outcomes.length > 0) this.recorded$.next(outcomes);
    // This waits until the batcher has taken the batch off its backlog, so that `isFull` is up to
    // date.
    setImmediate(() => this.progressed$.next(counts.keys()));
  }

  /** Throws only what an outcome may have caused. Gives false if the batch was not stored whole. */
  private async store(term: LeaseTerm, outcomes: Outcome[], waitMs?: number): Promise<boolean> {
    const { signal } = this.abandoned;
    const args = argumentsFor(term, outcomes);
    if (waitMs) args.waitMs = waitMs;
    let timeoutMs = timeoutFor(
      args.results ? outcomes.reduce((sum, one) => sum + weigh(one), 0) : 0,
    );
    let via: ListenerConnection | undefined;
    while (!signal.aborted) {
      try {
        await this.database.call(recordOutcomes, args, { timeoutMs, via });
        this.failures.succeeded();
        return true;
      } catch (error) {
        if (isDataError(error) || (outcomes.length > 1 && isStatementTimeout(error))) throw error;
        // One job's end can unblock very many others, so the statement may simply need longer.
        if (isStatementTimeout(error)) timeoutMs = Math.min(4 * timeoutMs, LONGEST_TIMEOUT_MS);
        if (isLockTimeout(error)) {
          if (await this.isolateLocked(outcomes, via)) return false;
          throw error;
        }
        if (!signal.aborted) this.failures.failed(messageOf(error));
        // Handlers that hold the whole pool may be waiting for these very jobs, so use the listener
        // connection.
        via = hasCode(error, 'POOL_EXHAUSTED') ? this.connection : undefined;
        await this.pause(RETRY_MS);
      }
    }
    return false;
  }

  private async sendWithoutText(outcome: Outcome, reason: string): Promise<void> {
    const bare = withoutText(outcome, reason);
    if (bare) await this.send([bare]);
    else this.defer(outcome, reason);
  }

  /** Goes on without the jobs whose row or flow is locked, too many perhaps for halving. False if none is. */
  private async isolateLocked(outcomes: Outcome[], via?: ListenerConnection): Promise<boolean> {
    const ids = outcomes.map(({ attempt }) => attempt.id);
    const locked = new Set(await this.database.call(lockedJobs, { ids }, { via }).catch(() => []));
    if (locked.size === 0) return false;
    const free: Outcome[] = [];
    for (const outcome of outcomes) {
      if (!locked.has(outcome.attempt.id)) free.push(outcome);
      else this.defer(outcome, LOCKED);
    }
    await this.send(free);
    return true;
  }

  private defer(outcome: Outcome, reason: string): void {
    this.deferrals.failed(`${describe(outcome.attempt)}: ${reason}`);
    this.deferred.add(outcome);
  }

  private pause(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.abandoned.signal }).catch(() => undefined);
  }
}
