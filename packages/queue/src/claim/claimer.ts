import { AsyncResource } from 'node:async_hooks';
import {
  clearTimeout,
  hasCode,
  type Logger,
  messageOf,
  parseJson,
  performance,
  setTimeout,
} from '../../../common/src/index.js';
import type { QueueDatabase } from '../database/queue-database.js';
import { FailureLog } from '../engine/failure-log.js';
import type { OutcomeRecorder } from '../finish/outcome-recorder.js';
import { Attempt } from '../job/attempt.js';
import type { Lease } from '../lease/lease.js';
import type { WakeUp } from '../wake/wake-ups.js';
import type { Handler } from '../worker/handler.js';
import type { Runner } from '../worker/runner.js';
import { Claim, type ClaimedRow, type ClaimReply } from './claim.js';
import { Cursors } from './cursors.js';
import { Rest } from './rest.js';
import { Stagger } from './stagger.js';
import { StartWindow } from './start-window.js';
import { SuspectTurn } from './suspect-turn.js';
import type { Turnstile } from './turnstile.js';

export interface ClaimerDependencies {
  database: QueueDatabase;
  lease: Lease;
  recorder: OutcomeRecorder;
  logger: Logger;
  /** Keeps the claims of many queues from filling the app's pool. */
  claimSlots: Turnstile;
  suspectSlot: Turnstile;
  onUnheardClaim(): void;
}

const LARGEST_CLAIM = 2500;
const RETRY_MS = 500;
/** The pause after a claim that saw work but got none, because others had it locked. */
const CONTENDED_MS = 10;

/**
 * Feeds one queue's runner, with one claim under way at a time. It claims when the queue may have
 * work and the runner has room, and is otherwise silent.
 */
export class Claimer {
  readonly cursors = new Cursors();
  // A claim starts handlers, which must not inherit the async context of whoever woke it.
  private readonly context = new AsyncResource('PgQueueClaim');
  private readonly startWindow = new StartWindow();
  private readonly rest = new Rest();
  private readonly stagger = new Stagger();
  private readonly suspectTurn: SuspectTurn;
  private readonly failures: FailureLog;
  private mayHaveWork = false;
  /** After a batch was cut, asking for far more would lock rows for nothing. */
  private mostAhead = Infinity;
  private claiming?: Promise<void>;
  private timer?: NodeJS.Timeout;
  private timerAt = Infinity;
  private isStopped = false;

  constructor(
    private readonly handler: Handler,
    private readonly runner: Runner,
    private readonly deps: ClaimerDependencies,
  ) {
    this.suspectTurn = new SuspectTurn(deps.suspectSlot, handler.options.concurrency, () =>
      this.wake(),
    );
    runner.onRoom = () => this.consider();
    runner.onHandedBack = (dueAt) => {
      this.cursors.rewind((dueAt - 1) * 1000);
      this.wake();
    };
    this.failures = new FailureLog(`Claiming jobs of "${handler.queue}"`, deps.logger);
  }

  hear({ from, isBroadcast }: WakeUp): void {
    this.cursors.rewind(from);
    this.wakeIn(isBroadcast ? this.stagger.waitMs(this.deps.lease.rivals) : 0);
  }

  wake(): void {
    this.mayHaveWork = true;
    this.consider();
  }

  wakeIn(ms: number): void {
    if (ms <= 0) return this.wake();
    const at = performance.now() + ms;
    if (this.isStopped || at >= this.timerAt) return;
    clearTimeout(this.timer);
    this.timerAt = at;
    this.timer = setTimeout(() => {
      this.timerAt = Infinity;
      this.wake();
    }, ms);
  }

  /** Call whenever there may be more room. */
  consider(): void {
    if (this.claiming || !this.mayHaveWork || this.wanted() === 0) return;
    const restMs = this.rest.leftMs;
    if (restMs > 0) return this.wakeIn(restMs);
    this.runner.yieldOnce();
    this.claiming = this.context.runInAsyncScope(() => this.claimOnce());
  }

  /** Resolves when the claim under way, if any, has reached the runner. */
  async stop(): Promise<void> {
    this.isStopped = true;
    clearTimeout(this.timer);
    this.suspectTurn.stop();
    await this.claiming;
  }

  private wanted(): number {
    const { runner, deps } = this;
    if (this.isStopped || deps.recorder.isFull || runner.handingBack > 0) return 0;
    if (!deps.lease.term?.isSafeAt(performance.now())) return 0;
    if (this.suspectTurn.isDue) return Math.min(runner.free, runner.runSize);
    const ahead = Math.min(runner.pace.ahead, this.mostAhead);
    // Refilling at half keeps batches large, and the runner busy during the round trip.
    if (runner.room < -ahead / 2) return 0;
    return Math.min(LARGEST_CLAIM, runner.pace.mostAtOnce, runner.room + ahead);
  }

  private async claimOnce(): Promise<void> {
    const leave = await this.deps.claimSlots.enter();
    const { term } = this.deps.lease;
    const limit = this.wanted();
    if (term && limit > 0) {
      const claim = new Claim(term, this.handler.queue);
      try {
        await this.send(claim, limit);
        this.failures.succeeded();
      } catch (error) {
        claim.close();
        this.recover(claim, error);
      }
    }
    leave();
    this.claiming = undefined;
    this.consider();
  }

  private async send(claim: Claim, limit: number): Promise<void> {
    const { queue, options } = this.handler;
    const { free } = this.runner;
    const suspectTurn = this.suspectTurn.isDue ? this.suspectTurn.spend() : undefined;
    if (suspectTurn) claim.onClose = () => suspectTurn.ended();
    this.mayHaveWork = false;
    const windowMs = this.startWindow.ms;
    // The wait for a pooled connection is no part of the window.
    let { sentAt } = claim;
    const onSend = (): void => void (sentAt = performance.now());
    const [first, ...largePayloads] = await this.deps.database.callForRows(
      'claim_jobs',
      // prettier-ignore
      [
        claim.term.processId, claim.ticket, queue, limit, free, options.maxAttempts,
        options.keepFor, this.cursors.take(), suspectTurn !== undefined, windowMs,
      ],
      { onSend, outlastsRoleTimeout: true },
    );
    const text = first?.[0];
    if (!text) {
      // The lease is lost. A renewal will confirm that, and the next term polls.
      this.deps.lease.loop.trigger();
      return claim.close();
    }

    const [reply, rows] = parseJson(text) as [ClaimReply, ClaimedRow[]];
    claim.receivedAt = performance.now();
    this.startWindow.observe(claim.receivedAt - sentAt);
    this.follow(reply, rows.length, free);
    if (rows.length === 0) return claim.close();

    suspectTurn?.started(reply.doubt ?? 0);
    claim.claimedAtMicros = reply.now;
    claim.startBy = reply.rated ? sentAt + windowMs : this.runner.holdUntil(claim.receivedAt);
    claim.isUrgent = reply.rated || suspectTurn !== undefined;
    if (reply.limited) claim.wakes = 'everywhere';
    claim.attempts = rows.map((row) => new Attempt(claim, row, options.maxAttempts));
    claim.unrecorded = rows.length;
    const largeSize = claim.addLargePayloads(largePayloads);
    this.runner.pace.claimed(rows.length, text.length + largeSize);
    this.runner.accept(claim);
  }

  private follow(reply: ClaimReply, taken: number, free: number): void {
    this.cursors.advance(reply.cursors);
    this.rest.afterClaim(reply.wastedMs);
    this.stagger.afterClaim(taken);
    this.mostAhead = reply.cut ? 2 * Math.max(0, taken - free) : 4 * this.mostAhead + 1;
    if (reply.more) this.wakeIn(taken > 0 || reply.cut ? 0 : CONTENDED_MS);
    // A timer may fire a little before the database's clock agrees.
    if (reply.nextInMs !== null) this.wakeIn(reply.nextInMs + 1);
    if (reply.suspects) this.suspectTurn.request();
  }

  private recover(claim: Claim, error: unknown): void {
    if (hasCode(error, 'OUTCOME_UNKNOWN')) {
      claim.term.unheardAt = performance.now();
      this.deps.onUnheardClaim();
    }
    if (!this.isStopped) this.failures.failed(messageOf(error));
    this.mayHaveWork = false;
    this.wakeIn(RETRY_MS);
  }
}
