import { AsyncResource } from 'node:async_hooks';
import {
  clearTimeout,
  hasCode,
  type Logger,
  messageOf,
  performance,
  RetryLog,
  type Semaphore,
  setImmediate,
  setTimeout,
} from '@pg-queue/common';
import type { ListenerConnection } from '@pg-queue/notifier';
import { parseStored } from '../../model/codec.js';
import type { HandlerSettings } from '../../model/handler-options.js';
import type { Kinds } from '../../model/handler.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import type { WakeUp, WakeUps } from '../../store/signals/wake-ups.js';
import type { OutcomeRecorder } from '../finish/outcome-recorder.js';
import { Attempt, type AttemptHandler, type ClaimedJob } from '../ownership/attempt.js';
import { Claim } from '../ownership/claim.js';
import type { Lease } from '../ownership/lease.js';
import type { Runner } from '../worker/runner.js';
import { claimJobs, type ClaimReply } from './calls.js';
import { Cursors } from './cursors.js';
import { Offers } from './offers.js';
import { Standby } from './standby.js';
import { SuspectPacer } from './suspect-pacer.js';

export interface ClaimerDependencies {
  database: QueueDatabase;
  connection: ListenerConnection;
  lease: Lease;
  recorder: OutcomeRecorder;
  wakeUps: WakeUps;
  logger: Logger;
  /** Keeps the claims of many queues from filling the app's pool. */
  claimSlots: Semaphore;
  suspectSlot: Semaphore;
  onUnheardClaim(): void;
}

/** The handlers that a queue has at one time. */
export interface Roster extends Kinds {
  /** By kind, with `''` for the rest. */
  handlers: ReadonlyMap<string, AttemptHandler>;
  options: HandlerSettings;
  /** Under this name its worker is ranked, among those that can take the same jobs. */
  offer: string;
}

const LARGEST_CLAIM = 2500;
const RETRY_MS = 500;
/**
 * How soon after asking a worker promises to start rate-limited jobs, beyond two round trips. They count against
 * the limit from the end of that window, so a short one wastes less of the rate, and a long one hands back less.
 */
const START_WINDOW_MS = 25;
/** The pause after a claim that saw work but got none, because others had it locked. */
const CONTENDED_MS = 10;
/** Claims that have not got their lock for this long count as failing. */
const LONGEST_BLOCKED_MS = 5000;

/**
 * Feeds one queue's runner, with one claim under way at a time. It claims when the queue may have
 * work and the runner has room, and is otherwise silent.
 */
export class Claimer {
  readonly cursors = new Cursors();
  readonly offers: Offers;
  /** It claims nothing without one. */
  roster?: Roster;
  /** Resolves when the claim under way has reached the runner. */
  claiming?: Promise<void>;
  // A claim starts handlers, which must not inherit the async context of whoever woke it.
  private readonly context = new AsyncResource('PgQueueClaim');
  private readonly standby = new Standby(() => this.deps.wakeUps.callForHelp(this.queue));
  private readonly suspectPacer: SuspectPacer;
  private readonly failures: RetryLog;
  private mayHaveWork = false;
  /**
   * The most jobs to claim ahead. It drops after a claim was cut, when more would be locked in
   * vain.
   */
  private mostAhead = Infinity;
  private slowRoundTripMs = 10;
  private blockedSince?: number;
  private timer?: NodeJS.Timeout;
  private timerAt = Infinity;
  private isStopped = false;

  constructor(
    private readonly queue: string,
    private readonly runner: Runner,
    private readonly deps: ClaimerDependencies,
  ) {
    this.suspectPacer = new SuspectPacer(
      deps.suspectSlot,
      () => runner.concurrency,
      () => this.wake(),
    );
    this.offers = new Offers(
      queue,
      {
        room: () => this.roomToOffer(),
        roster: () => this.roster,
        accept: (claim, job, size) =>
          this.context.runInAsyncScope(() => {
            claim.startBy = runner.holdUntil(claim.receivedAt);
            this.fill(claim, [job], this.roster as Roster);
            runner.prefetch.claimed(1, size);
            runner.accept(claim);
          }),
      },
      deps,
    );
    runner.onRoom = () => this.claimIfWanted();
    runner.onHandedBack = (dueAt) => {
      this.cursors.rewind((dueAt - 1) * 1000);
      this.wake();
    };
    this.failures = new RetryLog(`Claiming jobs of "${queue}"`, deps.logger);
  }

  /** 0 while it claims or wants to, and infinite if only a wake-up will make it. */
  get nextClaimInMs(): number {
    return this.claiming || this.mayHaveWork ? 0 : this.timerAt - performance.now();
  }

  onWakeUp({ from, kind }: WakeUp): void {
    this.cursors.rewind(from);
    const waitMs = kind === 'local' ? 0 : this.standby.waitMs(kind === 'help');
    if (waitMs !== undefined) this.wakeIn(waitMs);
  }

  /** Its roster's `offer`, if other processes may count on this worker to answer wake-ups. */
  offer(): string | undefined {
    const hasRoom = !this.isStopped && !this.deps.recorder.isFull && this.runner.room > 0;
    if (!hasRoom || !this.roster) return undefined;
    this.standby.offer();
    return this.roster.offer;
  }

  /** Claims nothing until it has a new roster. That may have kinds whose jobs its cursors have passed. */
  dropRoster(): void {
    this.roster = undefined;
    this.offers.withdraw();
    this.cursors.rewind(0);
    this.standby.callForHelp();
  }

  onRenewed(): void {
    const { ranks, peers } = this.deps.lease;
    if (this.standby.setRank(ranks.get(this.roster?.offer ?? '') ?? 0, peers))
      this.mayHaveWork = true;
    this.claimIfWanted();
  }

  wake(): void {
    this.mayHaveWork = true;
    this.claimIfWanted();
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
  claimIfWanted(): void {
    this.offers.update();
    if (this.claiming || !this.mayHaveWork) return;
    if (this.wanted() === 0) return void this.standby.callForHelp();
    this.runner.yieldOnce();
    this.claiming = this.context.runInAsyncScope(() => this.claimOnce());
  }

  /** Resolves when the claim under way, if any, has reached the runner. */
  async stop(): Promise<void> {
    this.isStopped = true;
    clearTimeout(this.timer);
    this.suspectPacer.stop();
    this.standby.callForHelp();
    this.offers.withdraw();
    await Promise.all([this.claiming, this.offers.idle()]);
  }

  private roomToOffer(): number | undefined {
    const { runner } = this;
    // A batch would wait to fill anyway.
    const room = runner.runSize > 1 ? 0 : Math.min(runner.free, this.wanted());
    return room > 0 && (this.claiming || this.mayHaveWork) ? undefined : room;
  }

  private wanted(): number {
    const { runner, deps } = this;
    if (this.isStopped || !this.roster || deps.recorder.isFull || runner.handingBack > 0) return 0;
    if (!deps.lease.term?.isSafeAt(performance.now())) return 0;
    if (this.suspectPacer.isDue) return Math.min(runner.free, runner.runSize);
    const ahead = Math.min(runner.prefetch.ahead, this.mostAhead);
    // Refilling at half keeps batches large, and the runner busy during the round trip.
    if (runner.room < -ahead / 2) return 0;
    return Math.min(LARGEST_CLAIM, runner.prefetch.mostAtOnce, runner.room + ahead);
  }

  private async claimOnce(): Promise<void> {
    const leave = await this.deps.claimSlots.enter();
    const { term } = this.deps.lease;
    const limit = this.wanted();
    if (term && limit > 0) {
      const claim = new Claim(term, this.queue);
      try {
        await this.send(claim, limit);
        this.logProgress();
      } catch (error) {
        claim.close();
        this.recover(claim, error);
      }
    }
    leave();
    this.claiming = undefined;
    this.claimIfWanted();
  }

  private async send(claim: Claim, limit: number): Promise<void> {
    const { queue } = this;
    const roster = this.roster as Roster;
    const { options, kinds, byKind } = roster;
    const { free } = this.runner;
    const permit = this.suspectPacer.isDue ? this.suspectPacer.usePermit() : undefined;
    if (permit) claim.onClose = () => permit.ended();
    this.mayHaveWork = false;
    const windowMs = Math.ceil(START_WINDOW_MS + 2 * this.slowRoundTripMs);
    // The start window begins when the statement is sent, after any wait for a pooled connection.
    let { sentAt } = claim;
    const onSend = (): void => void (sentAt = performance.now());
    const [first, ...largePayloads] = await this.deps.database.call(
      claimJobs,
      {
        ...{ queue, limit, free },
        process: claim.term.processId,
        ticket: claim.ticket,
        maxAttempts: options.maxAttempts,
        keepMs: options.keepFor,
        cursors: this.cursors.take(),
        suspect: permit !== undefined,
        startWindowMs: windowMs,
        version: options.version,
        kinds: kinds ?? null,
        byKind: byKind ?? null,
      },
      { onSend },
    );
    const text = first?.[0];
    if (!text) {
      // No rows means that the lease is lost. A renewal confirms that, and the next term starts
      // with a poll.
      this.deps.lease.loop.trigger();
      return claim.close();
    }

    const [reply, rows] = parseStored(text) as [ClaimReply, ClaimedJob[]];
    claim.receivedAt = performance.now();
    this.slowRoundTripMs = Math.max(claim.receivedAt - sentAt, 0.8 * this.slowRoundTripMs);
    this.applyReply(reply, rows.length, free);
    if (rows.length === 0) return claim.close();

    permit?.started(reply.doubt ?? 0);
    claim.claimedAtMicros = reply.now;
    claim.startBy = reply.rated ? sentAt + windowMs : this.runner.holdUntil(claim.receivedAt);
    claim.isUrgent = reply.rated || permit !== undefined;
    if (reply.limited) claim.wakes = 'everywhere';
    this.fill(claim, rows, roster);
    const largeSize = claim.addLargePayloads(largePayloads);
    this.runner.prefetch.claimed(rows.length, text.length + largeSize);
    const isBehind =
      reply.more ||
      rows.length > free ||
      claim.attempts.some(({ dueAt }) => this.standby.isOverdue(claim.claimedAt - dueAt));
    // The call must leave before a handler can block the thread.
    if (isBehind && this.standby.callForHelp()) await new Promise((sent) => setImmediate(sent));
    this.runner.accept(claim);
  }

  private fill(claim: Claim, rows: ClaimedJob[], { handlers }: Roster): void {
    const ofRest = handlers.get('') as AttemptHandler;
    claim.attempts = rows.map(
      (row) => new Attempt(claim, row, (row[8] && handlers.get(row[8])) || ofRest),
    );
    claim.unrecorded = rows.length;
  }

  private applyReply(reply: ClaimReply, taken: number, free: number): void {
    this.cursors.advance(reply.cursors);
    this.blockedSince = reply.blocked ? (this.blockedSince ?? performance.now()) : undefined;
    this.standby.afterClaim(taken);
    this.offers.afterClaim(taken);
    this.mostAhead = reply.cut ? 2 * Math.max(0, taken - free) : 4 * this.mostAhead + 1;
    if (reply.more) this.wakeIn(taken > 0 || reply.cut ? 0 : CONTENDED_MS);
    // A timer may fire a little before the database's clock agrees.
    if (reply.nextInMs !== null) this.wakeIn(reply.nextInMs + 1);
    if (reply.suspects) this.suspectPacer.request();
  }

  private logProgress(): void {
    if (this.blockedSince === undefined) return this.failures.succeeded();
    if (performance.now() - this.blockedSince < LONGEST_BLOCKED_MS) return;
    this.failures.failed(
      'Another transaction holds the queue or its named rate limit. Look for a read_jobs that has not committed.',
    );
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
