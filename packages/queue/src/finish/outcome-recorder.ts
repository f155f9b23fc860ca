import { setTimeout as sleep } from 'node:timers/promises';
import { Subject } from 'rxjs';
import { Batcher, type Logger, messageOf, type SqlValue } from '../../../common/src/index.js';
import type { Claim } from '../claim/claim.js';
import { isDataError } from '../database/database-errors.js';
import { idArray, type QueueDatabase, timeoutFor } from '../database/queue-database.js';
import { FailureLog } from '../engine/failure-log.js';
import type { LeaseTerm } from '../lease/lease-term.js';
import type { Outcome } from './outcome.js';

/** Weights are about bytes. This one makes a batch of plain outcomes 5,000 long. */
const PLAIN_WEIGHT = 1600;
const BATCH_WEIGHT = 8_000_000;
const RETRY_MS = 250;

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
  private readonly batcher: Batcher<Outcome>;
  private readonly failures: FailureLog;
  private readonly abandoned = new AbortController();

  constructor(
    private readonly database: QueueDatabase,
    logger: Logger,
  ) {
    this.failures = new FailureLog('Recording job outcomes', logger);
    this.batcher = new Batcher({
      send: (batch) => this.send(batch),
      weigh,
      maxWeight: BATCH_WEIGHT,
    });
  }

  /** Workers claim nothing while this is so, which bounds the backlog. */
  get isFull(): boolean {
    return this.batcher.backlog > 2.5 * BATCH_WEIGHT;
  }

  add(outcome: Outcome): void {
    outcome.attempt.isOver = true;
    this.batcher.add(outcome);
  }

  idle(): Promise<void> {
    return this.batcher.idle();
  }

  /** Stops retrying. What is left is rescued as if the process had died. */
  abandon(): void {
    this.abandoned.abort();
  }

  private async send(batch: Outcome[]): Promise<void> {
    // A new term begins only after the last is known to be lost, so the rest share one term.
    const outcomes = batch.filter(({ attempt }) => !attempt.claim.term.isLost);
    const term = outcomes[0]?.attempt.claim.term;
    const counts = countByClaim(batch);
    if (term && !(await this.store(term, outcomes))) return;

    for (const [claim, count] of counts) {
      claim.unrecorded -= count;
      if (claim.unrecorded === 0) claim.close();
    }
    if (outcomes.length > 0) this.recorded$.next(outcomes);
    // After the batcher has counted this batch out of its backlog.
    setImmediate(() => this.progressed$.next(counts.keys()));
  }

  /** False if the batch was not stored as it is. */
  private async store(term: LeaseTerm, outcomes: Outcome[]): Promise<boolean> {
    const { signal } = this.abandoned;
    const values = encode(term, outcomes);
    while (!signal.aborted) {
      try {
        await this.database.call('record_outcomes', values, {
          timeoutMs: timeoutFor(String(values[3]).length),
        });
        this.failures.succeeded();
        return true;
      } catch (error) {
        if (isDataError(error) && (await this.isolate(outcomes, messageOf(error)))) return false;
        if (!signal.aborted) this.failures.failed(messageOf(error));
        await sleep(RETRY_MS, undefined, { signal }).catch(() => undefined);
      }
    }
    return false;
  }

  /** Finds the outcome whose text the database refuses, and stores it without. False if none has text. */
  private async isolate(outcomes: Outcome[], reason: string): Promise<boolean> {
    const message = `It could not be stored. ${reason.replace(/[^ -~]/g, '?')}`;
    const hasText = ({ result, error }: Outcome): boolean =>
      typeof result === 'string' || (error !== undefined && error.name !== 'UnstorableError');
    if (!outcomes.some(hasText)) return false;

    if (outcomes.length > 1) {
      const half = outcomes.length >> 1;
      await this.send(outcomes.slice(0, half));
      await this.send(outcomes.slice(half));
    } else {
      const bare = (outcome: Outcome): Outcome =>
        outcome.error
          ? { ...outcome, error: { name: 'UnstorableError', message } }
          : { ...outcome, result: { error: message } };
      await this.send(outcomes.map(bare));
    }
    return true;
  }
}

function countByClaim(outcomes: readonly Outcome[]): Map<Claim, number> {
  const counts = new Map<Claim, number>();
  for (const { attempt } of outcomes)
    counts.set(attempt.claim, (counts.get(attempt.claim) ?? 0) + 1);
  return counts;
}

/** The arguments of record-outcomes.sql. */
function encode(term: LeaseTerm, outcomes: readonly Outcome[]): SqlValue[] {
  const completed: string[] = [];
  const results: string[] = [];
  const returns: string[] = [];
  for (const { attempt, kind, result, error, delayMs } of outcomes) {
    if (kind !== 'completed') {
      const permanent = kind === 'dead' || undefined;
      returns.push(`"${attempt.id}":${JSON.stringify({ delayMs, error, permanent })}`);
    } else if (attempt.completion !== 'committed') {
      completed.push(attempt.id);
      if (result) results.push(`"${attempt.id}":${JSON.stringify(result)}`);
    }
  }
  const counts = [...countByClaim(outcomes)];
  const closed = counts.filter(([claim, count]) => claim.unrecorded === count);
  const object = (members: string[]): string | null =>
    members.length ? `{${members.join()}}` : null;
  return [
    term.processId,
    idArray(counts.map(([claim]) => claim.ticket)),
    idArray(completed),
    object(results),
    object(returns),
    idArray(closed.map(([claim]) => claim.ticket)),
  ];
}
