import { Subscription } from 'rxjs';
import {
  Batcher,
  clearTimeout,
  hasCode,
  Loop,
  performance,
  PgQueueError,
  setTimeout,
} from '@pg-queue/common';
import type { Core } from '../../run/feature.js';
import type { LeaseTerm } from '../../run/ownership/lease-term.js';
import { type Lease, LONGEST_RENEWAL_INTERVAL_MS } from '../../run/ownership/lease.js';
import { changeLocks, ownLocks, type RequestState } from './calls.js';

export const MAX_WAITERS = 1000;
const BATCH_CHANGES = 250;
/** A call waits no longer for its request to be removed. The poll sees to the rest. */
const REMOVAL_MS = 1000;

/** How a wait ends: with the lock, at the deadline, with too many ahead, or with the request gone. */
type Turn = 'held' | 'busy' | 'full' | 'lost';

/** One call's place among the holder and the waiters of a key. */
export class Request {
  /** Set once the request is known to be stored. */
  token?: string;
  holds = false;
  isRunning = false;
  /** Why the work must stop. */
  lostFor?: PgQueueError;
  timer?: NodeJS.Timeout;
  settle!: (turn: Turn) => void;
  fail!: (error: unknown) => void;
  readonly turn = new Promise<Turn>((resolve, reject) => {
    this.settle = resolve;
    this.fail = reject;
  });
  private controller?: AbortController;

  constructor(
    readonly locks: TermLocks,
    readonly call: number,
    readonly key: string,
    /** A time of `performance.now()`. Without one, the call does not wait. */
    readonly deadline: number | undefined,
  ) {}

  /** Made on demand, since that costs as much as the rest of a call. */
  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.lostFor) this.controller.abort(this.lostFor);
    return this.controller.signal;
  }

  lose(why: string): void {
    if (!this.isRunning) return this.settle('lost');
    const message = `A lock was lost while its work ran, so that may not have run alone: ${why}.`;
    this.lostFor ??= new PgQueueError('LOCK_LOST', message);
    this.controller?.abort(this.lostFor);
  }
}

type Change = { add: Request } | Removal;
interface Removal {
  key: string;
  token: string;
  done?: (wasMissing: boolean) => void;
}

/**
 * The requests that this process has made in one term of its lease. They are added and removed by one
 * shared statement at a time. A poll makes the stored requests equal to these, whatever was lost.
 */
export class TermLocks {
  readonly open = new Map<number, Request>();
  hasEnded = false;
  private readonly changes = new Batcher<Change>({
    send: (changes) => this.send(changes),
    weigh: () => 1,
    maxWeight: BATCH_CHANGES,
  });
  private readonly poll: Loop;
  private readonly watch: Loop;
  private readonly watchMs: number;
  private readonly subscriptions = new Subscription();
  private isListening = false;
  private isWatching = false;
  private wasInDoubt = false;
  private lastCall = 0;

  constructor(
    private readonly core: Core,
    private readonly lease: Lease,
    private readonly term: LeaseTerm,
  ) {
    const { logger, settings, connection } = core;
    this.watchMs = Math.min(LONGEST_RENEWAL_INTERVAL_MS, settings.lease / 5) / 4;
    this.poll = new Loop({ name: 'Reading the locks', logger, run: () => this.reconcile() });
    this.watch = new Loop({ name: 'Watching the lease', logger, run: () => this.checkLease() });
    this.subscriptions.add(connection.connects$.subscribe(() => this.poll.trigger()));
    this.subscriptions.add(lease.lost$.subscribe(() => void this.end()));
    this.poll.start();
    this.watch.start();
  }

  request(key: string, deadline: number | undefined): Request {
    const request = new Request(this, ++this.lastCall, key, deadline);
    this.open.set(request.call, request);
    this.changes.add({ add: request });
    return request;
  }

  remove(request: Request): Promise<void> | void {
    const { call, key, token } = request;
    clearTimeout(request.timer);
    this.open.delete(call);
    if (this.hasEnded || token === undefined) return;
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, REMOVAL_MS);
      const done = (wasMissing: boolean): void => {
        clearTimeout(timer);
        if (wasMissing) request.lose('the database no longer had it');
        resolve();
      };
      this.changes.add({ key, token, done });
    });
  }

  /** The database removes the requests with the lease. */
  async end(): Promise<void> {
    this.hasEnded = true;
    this.subscriptions.unsubscribe();
    for (const request of this.open.values()) request.lose('the lease of this process has ended');
    await Promise.all([this.poll.stop(), this.watch.stop(), this.changes.idle()]);
  }

  private async send(changes: Change[]): Promise<void> {
    const added: Request[] = [];
    const removals: Removal[] = [];
    for (const change of changes) {
      if ('add' in change) added.push(change.add);
      else removals.push(change);
    }
    if (!this.isWatching) this.watch.trigger();
    try {
      const args = {
        process: this.term.processId,
        ended: removals.map(({ token }) => token),
        endedKeys: removals.map(({ key }) => key),
        calls: added.map(({ call }) => call),
        keys: added.map(({ key }) => key),
        mostAhead: added.map(({ deadline }) => (deadline === undefined ? 0 : MAX_WAITERS)),
      };
      const reply = await this.core.database.call(changeLocks, args, {
        spare: this.core.connection,
      });
      const removed = new Set(reply?.removed);
      for (const { token, done } of removals) done?.(!removed.has(token));
      if (!reply) {
        this.lease.loop.trigger();
        return void this.end();
      }
      for (const state of reply.states) this.learn(state);
      for (const request of added) {
        if (request.token) continue;
        request.settle(request.deadline === undefined ? 'busy' : 'full');
      }
    } catch (error) {
      const message =
        'The connection to Postgres failed while a lock was asked for. Its work has not run.';
      const isUnknown = hasCode(error, 'OUTCOME_UNKNOWN');
      for (const request of added)
        request.fail(isUnknown ? new PgQueueError('DATABASE_UNAVAILABLE', message) : error);
      for (const { done } of removals) done?.(false);
      // The callers first take their requests off the list, so that the poll removes any that were stored.
      setTimeout(() => this.poll.trigger(), this.watchMs).unref();
    }
  }

  private learn([call, token, holds]: RequestState): void {
    const request = this.open.get(call);
    if (!request || request.isRunning || this.hasEnded) return;
    request.token = token;
    request.holds ||= holds;
    if (request.holds && this.term.isSafeAt(performance.now())) {
      request.isRunning = true;
      clearTimeout(request.timer);
      request.settle('held');
    } else if (!request.timer) {
      // One that holds waits only for the lease's next renewal.
      const leastMs = request.holds ? 2 * LONGEST_RENEWAL_INTERVAL_MS : 0;
      const leftMs = Math.max((request.deadline ?? 0) - performance.now(), leastMs);
      request.timer = setTimeout(() => request.settle('busy'), leftMs);
      this.listen();
    }
  }

  /** Only a process that has had to wait hears of locks that are passed on. */
  private listen(): void {
    const { notifier, database } = this.core;
    if (notifier.state !== 'listening') return this.poll.trigger();
    if (this.isListening) return;
    this.isListening = true;
    const channel = database.channel('lock');
    const missedSoFar = (): void => this.poll.trigger();
    this.subscriptions.add(
      notifier.listenUntilClosed(channel).subscribe({
        next: (event) => {
          if (event.type !== 'message') return missedSoFar();
          const [process, state] = JSON.parse(event.payload) as [number, RequestState];
          if (process === this.term.processId) this.learn(state);
        },
        error: () => (this.isListening = false),
      }),
    );
    notifier.ready(channel).then(missedSoFar, missedSoFar);
  }

  /** It goes on while nothing is open, since a statement that was given up may yet commit. */
  private async reconcile(): Promise<number> {
    const { database, connection: spare, signals, settings } = this.core;
    const unseen = new Set([...this.open.values()].filter(({ token }) => token !== undefined));
    const json = await database.call(ownLocks, { process: this.term.processId }, { spare });
    for (const state of JSON.parse(json) as Required<RequestState>[]) {
      const [call, token, , key] = state;
      const request = this.open.get(call);
      if (request) unseen.delete(request);
      else this.changes.add({ key, token });
      this.learn(state);
    }
    for (const request of unseen) {
      if (this.open.has(request.call)) request.lose('the database has lost its latest commits');
    }
    const isWaiting = [...this.open.values()].some(({ isRunning }) => !isRunning);
    return isWaiting ? signals.pollMs : settings.pollInterval;
  }

  /**
   * A process that is cut off never hears that its locks were taken, so it stops their work just before
   * they can be. It looks twice, which gives a lease time to be renewed after a blocked event loop.
   */
  private checkLease(): number {
    const isInDoubt = !this.term.isSafeAt(performance.now() + 2 * this.watchMs);
    for (const request of this.open.values()) {
      if (!request.isRunning && request.holds) this.learn([request.call, request.token!, true]);
      else if (request.isRunning && isInDoubt && this.wasInDoubt)
        request.lose('this process could not renew its lease');
    }
    this.isWatching = this.open.size > 0;
    this.wasInDoubt = isInDoubt && this.isWatching;
    return this.isWatching ? this.watchMs : Infinity;
  }
}
