import { hostname } from 'node:os';
import { Subject, type Subscription } from 'rxjs';
import { LogEntry, type Logger, Loop, messageOf, performance, RetryLog } from '@pg-queue/common';
import type { ListenerConnection, Notifier } from '@pg-queue/notifier';
import type { Declaration } from '../../model/declaration.js';
import type { QueueDatabase } from '../../store/calls/queue-database.js';
import {
  registerProcess,
  releaseUnheardClaims,
  renewLease,
  rescueExpired,
  type Retired,
  retireProcess,
} from './calls.js';
import { LeaseTerm } from './lease-term.js';

interface LeaseDependencies {
  database: QueueDatabase;
  connection: ListenerConnection;
  notifier: Notifier;
  logger: Logger;
  settings: { lease: number };
}

type Route = 'session' | 'pool';

export const LONGEST_RENEWAL_INTERVAL_MS = 2000;
const RETRY_MS = 400;

/**
 * One lease covers all of a process's jobs. It is renewed on the listener connection, so a busy
 * pool cannot lose it, and on the pool while that connection is down, slow or refused. Each renewal also
 * looks for other processes whose lease has run out, and rescues their jobs.
 */
export class Lease {
  /** Undefined before the start, and between losing one term and beginning the next. */
  term?: LeaseTerm;
  /**
   * How many other processes share a declaration with this one, and so may work the same queues.
   */
  peers = 0;
  /** For each queue, how many older processes have offered to work it. */
  ranks: ReadonlyMap<string, number> = new Map();
  /** Gives the queues for which this process has room. Each renewal tells the others. */
  offerQueues: () => string[] = () => [];
  /** Gives what its workers declare, which changes as they come and go. */
  declareQueues: () => Declaration[] = () => [];
  readonly renewed$ = new Subject<void>();
  readonly lost$ = new Subject<LeaseTerm>();
  /** Ids of this process's running jobs that were cancelled. */
  readonly cancelled$ = new Subject<string[]>();
  readonly loop: Loop;

  private readonly intervalMs: number;
  private readonly failures: Record<Route, RetryLog>;
  private readonly pending = new Set<Route>();
  private declarations: readonly Declaration[] = [];
  private reconnects?: Subscription;
  private lastRoute?: Route;
  private holdsLock = false;
  private hasSessionFailed = false;
  /** Since when renewals have succeeded without a break; see is_expired. */
  private steadySince?: number;
  private rescuing?: Promise<void>;

  constructor(private readonly deps: LeaseDependencies) {
    const { logger, settings } = deps;
    this.intervalMs = Math.min(LONGEST_RENEWAL_INTERVAL_MS, Math.floor(settings.lease / 5));
    this.failures = {
      session: new RetryLog('Renewing the lease on the listener connection', logger),
      pool: new RetryLog('Renewing the lease', logger),
    };
    this.loop = new Loop({
      name: 'Taking a lease',
      logger,
      retryMs: RETRY_MS,
      run: () => this.tick(),
    });
  }

  /** The renewal that takes the session lock also listens for jobs that are handed over. */
  get hearsHandOvers(): boolean {
    return this.holdsLock && this.deps.notifier.state === 'listening';
  }

  /** Three missed renewals: the least silence after which anyone may take this process's jobs. */
  private get shortLeaseMs(): number {
    return 3 * this.intervalMs;
  }

  async start(declarations: readonly Declaration[]): Promise<void> {
    this.declarations = declarations;
    await this.register();
    this.reconnects = this.deps.connection.connects$.subscribe(() => {
      this.holdsLock = this.hasSessionFailed = false;
      this.steadySince = undefined;
      this.loop.trigger();
    });
    // The session lock is in place before the first job is claimed.
    if (this.term && this.deps.connection.connected) await this.renew(this.term, 'session');
    this.loop.start();
  }

  /** Gives the lease up. Whatever the process still holds becomes available at once. */
  async end(): Promise<void> {
    this.reconnects?.unsubscribe();
    await this.loop.stop();
    const { term, deps } = this;
    this.term = undefined;
    if (!term) return;
    term.giveUp();
    const via = deps.connection.connected && !this.hasSessionFailed ? deps.connection : undefined;
    if (term.unheardAt !== undefined || term.hasOffered) {
      await deps.database.call(releaseUnheardClaims, term.knownClaims(), { via });
    }
    const retired = await deps.database.call(
      retireProcess,
      { process: term.processId },
      {
        via,
      },
    );
    if (retired) reportDeaths(retired, deps.logger);
  }

  private async register(): Promise<void> {
    const sentAt = performance.now();
    const processId = await this.deps.database.call(registerProcess, {
      leaseMs: this.deps.settings.lease,
      shortLeaseMs: this.shortLeaseMs,
      details: { host: hostname(), pid: process.pid },
      declarations: [...this.declareQueues(), ...this.declarations],
    });
    this.holdsLock = false;
    this.term = new LeaseTerm(processId, sentAt + this.shortLeaseMs);
  }

  /** Never waits for a renewal: one that hangs must not delay the next on the other route. */
  private async tick(): Promise<number> {
    if (!this.term) await this.register();
    const isSessionFree = this.deps.connection.connected && !this.pending.has('session');
    const route = isSessionFree && !this.hasSessionFailed ? 'session' : 'pool';
    if (route !== this.lastRoute || this.pending.has(route)) this.steadySince = undefined;
    this.lastRoute = route;
    if (this.term && !this.pending.has(route)) void this.renew(this.term, route);
    // After a renewal on the listener connection has failed, it is still tried there, in case it
    // works again.
    if (this.term && isSessionFree && route === 'pool') void this.renew(this.term, 'session');
    return isSessionFree ? this.intervalMs : Math.min(this.intervalMs, RETRY_MS);
  }

  private async renew(term: LeaseTerm, route: Route): Promise<void> {
    const { database, connection, notifier } = this.deps;
    const mayLock = route === 'session' && connection.ownsSession;
    const lock = mayLock ? (this.holdsLock ? 'held' : 'take') : null;
    const sentAt = performance.now();
    this.pending.add(route);
    try {
      const renewal = await database.call(
        renewLease,
        {
          process: term.processId,
          lock,
          steadyMs: this.steadyMs,
          listener: notifier.state,
          offeredQueues: this.offerQueues(),
          channel:
            lock === 'take' && notifier.state !== 'disabled' ? connection.secretChannel : null,
        },
        { via: route === 'session' ? connection : undefined },
      );
      this.failures[route].succeeded();
      if (route === 'session') this.hasSessionFailed = false;
      if (term !== this.term) return;
      if (!renewal) return this.lose(term);
      if (mayLock) this.holdsLock = renewal.locked;
      if (!renewal.steady) this.steadySince = undefined;
      this.steadySince ??= performance.now();
      term.extend(sentAt + this.shortLeaseMs);
      this.peers = renewal.peers;
      this.ranks = new Map(renewal.ranks);
      this.renewed$.next();
      if (renewal.cancelled.length > 0) this.cancelled$.next(renewal.cancelled);
      if (renewal.othersExpired) this.rescuing ??= this.rescue(term);
    } catch (error) {
      if (route === this.lastRoute) this.steadySince = undefined;
      if (route === 'session') this.hasSessionFailed = true;
      if (term === this.term) this.failures[route].failed(messageOf(error));
    } finally {
      this.pending.delete(route);
    }
  }

  private get steadyMs(): number {
    return this.steadySince === undefined ? 0 : Math.floor(performance.now() - this.steadySince);
  }

  private lose(term: LeaseTerm): void {
    this.deps.logger.warn(
      'This process was silent for too long and lost its lease. Its running jobs are aborted here ' +
        'and retried elsewhere. Look for a blocked event loop or a network fault.',
    );
    term.isLost = true;
    this.term = undefined;
    this.lost$.next(term);
    this.loop.trigger();
  }

  private async rescue({ processId }: LeaseTerm): Promise<void> {
    const { database, logger } = this.deps;
    try {
      const all = await database.call(rescueExpired, { judge: processId, steadyMs: this.steadyMs });
      for (const retired of all) {
        if (!retired?.taken) continue;
        logger.warn(`Rescued ${retired.taken} jobs from a process that died or fell silent.`);
        reportDeaths(retired, logger);
      }
    } catch (error) {
      if (this.term) logger.warn(`Rescuing jobs failed and will be retried: ${messageOf(error)}`);
    }
    this.rescuing = undefined;
  }
}

/** Logs the jobs that died with their process, which could not do so itself. */
function reportDeaths({ dead, deaths }: Retired, logger: Logger): void {
  for (const { id, queue, attempt, group } of dead ?? []) {
    const message = `Job ${id} of "${queue}" is dead: its process died or fell silent during its last attempt (${attempt}).`;
    const fields = { queue, jobId: id, attempt, group: group ?? undefined, errorType: 'JOB_LOST' };
    logger.error(new LogEntry(message, fields));
  }
  const unnamed = deaths - (dead?.length ?? 0);
  if (unnamed > 0) logger.error(`${unnamed} more jobs died with that process.`);
}
