import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  callback,
  type CallerTransaction,
  clearTimeout,
  type Duration,
  duration,
  MAX_TIMER_MS,
  parseOptions,
  performance,
  PgQueueError,
  refuseExtra,
  setTimeout,
  settlesWithin,
  text,
  unchecked,
} from '@pg-queue/common';
import type { Core, Feature } from '../../run/feature.js';
import type { LeaseTerm } from '../../run/ownership/lease-term.js';
import { Lease } from '../../run/ownership/lease.js';
import { isInTransaction, scopedManager } from '../../run/worker/scope.js';
import { KeptLocks } from './kept-locks.js';
import { MAX_WAITERS, type Request, TermLocks } from './term-locks.js';

/** What the work of `Locks.run` is given. */
export interface HeldLock {
  /** Aborts if the lock is lost, or the app closes. */
  readonly signal: AbortSignal;
  /** Greater than that of every earlier holder. A write that checks it refuses a holder that has lost the lock. */
  readonly token: bigint;
}

/** The options of `Locks.run`. */
export interface LockOptions {
  /** How long to wait for the lock. It is `'30s'` by default, and 0 only tries. */
  wait?: Duration;
  /** The data layer's transaction, as for `enqueue`. The lock is held until that ends. */
  manager?: object;
}

export const LOCK_KEY = text(1024, 'INVALID_NAME');
const RULES = { wait: duration(0, MAX_TIMER_MS), manager: unchecked };
const DEFAULT_WAIT_MS = 30_000;
const MAX_OPEN_CALLS = 10_000;
/** How long even a call that does not wait gives a lost lease to be replaced. */
const NEW_TERM_MS = 2000;
const SPARE_LINGER_MS = 1000;

interface Work {
  owner: Locks;
  key: string;
  hasEnded?: boolean;
}
const enclosing = new AsyncLocalStorage<Work[]>();

/** The calls whose work the running code is inside. What an ended call has left running is not inside it. */
export function enclosingLocks(): Work[] {
  return enclosing.getStore()?.filter(({ hasEnded }) => !hasEnded) ?? [];
}

/** Lets one piece of work at a time run in the whole cluster. A lock holds no connection. */
export class Locks {
  /** @internal Inject it instead of making one. */
  constructor(private readonly feature: LocksFeature) {}

  /**
   * Runs `work` once it alone holds the key, and settles as that does. Waiters go in order. It rejects
   * with `LOCK_BUSY` if the wait ends first, and with `LOCK_LOST` if the work may not have been alone.
   * In a transaction, the key stays held until that ends.
   */
  async run<Result>(
    key: string,
    work: (lock: HeldLock) => Result | PromiseLike<Result>,
    options?: LockOptions,
    ...extra: []
  ): Promise<Result> {
    refuseExtra(extra, 'run', 'a key, the work and options');
    this.feature.core.database.charset.check(
      LOCK_KEY(key, 'The key of run'),
      'The key of run',
      'INVALID_NAME',
    );
    callback()(work, 'The work of run');
    const { wait = DEFAULT_WAIT_MS, manager } = parseOptions(options, RULES, 'run');
    const transaction = this.feature.core.enqueuer.transactionFor({ manager }, 'run');
    // The test helpers accept a manager, and have no transaction behind it.
    const joins = transaction ?? manager ?? scopedManager(this.feature.core.host);
    if (!joins && isInTransaction()) {
      const message =
        'Locks.run is inside a transaction that it cannot join, so the lock would be free before ' +
        'the commit. Pass its manager, or open the transaction inside the work of run.';
      throw new PgQueueError('INVALID_STATE', message);
    }
    const outer = enclosingLocks();
    if (outer.some((held) => held.owner === this && held.key === key)) {
      const message =
        'This code already holds the lock that it asks for, and would wait for itself.';
      throw new PgQueueError('INVALID_STATE', message);
    }

    const perform = async (request: Request): Promise<Result> => {
      const own: Work = { owner: this, key };
      const lock = {
        token: BigInt(request.token!),
        get signal(): AbortSignal {
          return request.signal;
        },
      };
      try {
        return await enclosing.run([...outer, own], work, lock);
      } finally {
        own.hasEnded = true;
      }
    };
    if (transaction) return this.runIn(transaction, key, wait, perform);
    const request = await this.feature.take(key, wait);
    const result = await perform(request).finally(() => this.feature.free(request));
    if (request.lostFor) throw request.lostFor;
    return result;
  }

  /** A transaction takes a key once. Its calls for that key share the lock, one after another. */
  private async runIn<Result>(
    transaction: CallerTransaction,
    key: string,
    wait: number,
    perform: (request: Request) => Promise<Result>,
  ): Promise<Result> {
    const kept = await this.feature.kept.of(transaction);
    const before = kept.get(key);
    let taken: Request | undefined;
    const run = async (): Promise<Result> => {
      if (before && !(await settlesWithin(before, wait))) throw refusal('busy', wait);
      const request = (await before) ?? (taken = await this.feature.take(key, wait));
      const result = request.lostFor ? undefined : await perform(request);
      if (request.lostFor) throw request.lostFor;
      return result as Result;
    };
    const running = run();
    const holder = async (): Promise<Request | undefined> => taken ?? before;
    kept.set(key, running.then(holder, holder));
    return running;
  }
}

function refusal(turn: 'busy' | 'full', waitMs: number): PgQueueError {
  return turn === 'busy'
    ? new PgQueueError(
        'LOCK_BUSY',
        `The lock was not free within ${waitMs} ms. QueueAdmin.locks shows who holds it.`,
      )
    : new PgQueueError(
        'BACKLOG_FULL',
        `${MAX_WAITERS} calls already wait for this lock, which is the limit.`,
      );
}

/** Ties locks to the process's lease, and ends them before it. */
export class LocksFeature implements Feature {
  static readonly provides = [Locks];
  readonly services = [new Locks(this)];
  readonly kept: KeptLocks;
  // What is made for one call serves the later ones, so it must not keep that call's async context.
  private readonly context = new AsyncResource('PgQueueLocks');
  private readonly terms = new Map<LeaseTerm, TermLocks>();
  /** The process has no lease until it has booted, and none at all in the test helpers. This stands in. */
  private spare?: { lease: Lease; starting: Promise<void>; timer?: NodeJS.Timeout };
  private pause?: Promise<void>;
  private calls = 0;
  private onIdle?: () => void;
  private isClosed = false;

  constructor(readonly core: Core) {
    this.kept = new KeptLocks(core, (request) => this.free(request));
  }

  /** Resolves to a request that holds the key, and must be given to `free`. */
  async take(key: string, wait: number): Promise<Request> {
    if (this.calls >= MAX_OPEN_CALLS) {
      const message = `This process already holds or waits for ${MAX_OPEN_CALLS} locks, which is the limit.`;
      throw new PgQueueError('BACKLOG_FULL', message);
    }
    const deadline = performance.now() + wait;
    let turn;
    this.calls++;
    try {
      if (wait === 0) await this.kept.catchUp(key);
      for (;;) {
        const locks = this.current() ?? (await this.next(deadline));
        const request = locks.request(key, wait > 0 ? deadline : undefined);
        try {
          turn = await request.turn;
        } finally {
          if (turn !== 'held') await locks.remove(request);
        }
        if (turn === 'held') return request;
        if (turn !== 'lost') throw refusal(turn, wait);
      }
    } finally {
      if (turn !== 'held') this.leave();
    }
  }

  async free(request: Request): Promise<void> {
    await request.locks.remove(request);
    this.leave();
  }

  private leave(): void {
    if (--this.calls === 0) this.onIdle?.();
    const { spare } = this;
    if (!spare) return;
    spare.timer ??= setTimeout(() => {
      spare.timer = undefined;
      if (!this.terms.get(spare.lease.term!)?.open.size) void this.endSpareLease();
    }, SPARE_LINGER_MS);
  }

  /** The locks of the lease's term, if there is one now. */
  private current(): TermLocks | undefined {
    if (this.isClosed)
      throw new PgQueueError('SHUTTING_DOWN', 'The app is closing, and takes no more locks.');
    const { lease } = this;
    const locks = lease?.term && (this.terms.get(lease.term) ?? this.begin(lease, lease.term));
    return locks?.hasEnded ? undefined : locks;
  }

  /** Waits for a term to begin. Its callers go on in the order in which they came. */
  private async next(deadline: number): Promise<TermLocks> {
    const giveUpAt = Math.max(deadline, performance.now() + NEW_TERM_MS);
    do {
      await (this.lease
        ? (this.pause ??= sleep(20).then(() => (this.pause = undefined)))
        : this.startSpareLease());
      const locks = this.current();
      if (locks) return locks;
    } while (performance.now() < giveUpAt);
    const message =
      'This process has lost its lease and has no new one yet, so it cannot take a lock.';
    throw new PgQueueError('DATABASE_UNAVAILABLE', message);
  }

  /** Holders are told to stop, and the lease outlasts them for as long as the close waits. */
  async close(): Promise<void> {
    this.isClosed = true;
    const ending = Array.from(this.terms.values(), (locks) => locks.end());
    if (this.calls > 0) await new Promise<void>((resolve) => (this.onIdle = resolve));
    await Promise.all([...ending, this.endSpareLease()]);
  }

  async endSpareLease(): Promise<void> {
    const { spare } = this;
    if (!spare) return;
    this.spare = undefined;
    clearTimeout(spare.timer);
    await spare.starting.catch(() => undefined);
    await this.terms.get(spare.lease.term!)?.end();
    // If this fails, the lease runs out.
    await spare.lease.end().catch(() => undefined);
  }

  private begin(lease: Lease, term: LeaseTerm): TermLocks {
    for (const [old, { hasEnded }] of this.terms)
      if (hasEnded && old.isLost) this.terms.delete(old);
    const locks = this.context.runInAsyncScope(() => new TermLocks(this.core, lease, term));
    this.terms.set(term, locks);
    return locks;
  }

  private get lease(): Lease | undefined {
    return [this.core.lease, this.spare?.lease].find((lease) => lease?.loop.isRunning);
  }

  private startSpareLease(): Promise<void> {
    this.spare ??= this.context.runInAsyncScope(() => {
      const lease = new Lease(this.core);
      const starting = lease.start([]);
      starting.catch(() => (this.spare = undefined));
      return { lease, starting };
    });
    return this.spare.starting;
  }
}
