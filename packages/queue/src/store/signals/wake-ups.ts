import { randomBytes } from 'node:crypto';
import { Subject } from 'rxjs';
import { clearTimeout, performance, setImmediate, setTimeout } from '@pg-queue/common';
import type { ListenerConnection } from '@pg-queue/notifier';
import type { QueueDatabase } from '../calls/queue-database.js';
import { sendWakes } from './calls.js';
import type { Signals } from './signals.js';

/** A queue may have work from this time on, in microseconds on the database's clock. */
export interface WakeUp {
  queue: string;
  from: number;
  /** Only this process has got a `local` one. `help` asks every worker to claim; see Standby. */
  kind: 'local' | 'broadcast' | 'help';
}

/** A `from` that rewinds no cursor. */
export const NO_REWIND = Number.MAX_SAFE_INTEGER;

/** In place of a sender's name, it marks a call for help. */
const HELP = '*';

const SHORTEST_COOLDOWN_MS = 1;
const LONGEST_COOLDOWN_MS = 16;
/** A job that comes this long after the last is no part of a burst. Collected, it would keep the cooldown going. */
const ALONE_MS = 3;

/**
 * Wakes this process's workers directly, and other processes' by notification. A transaction that
 * notifies holds a server-wide lock through its commit, so wake-ups are sent after the commit. Each
 * one begins a cooldown, during which further ones are collected to be sent together. The cooldown
 * grows while wake-ups keep coming.
 */
export class WakeUps {
  readonly received$ = new Subject<WakeUp>();
  /** This process's name in its wake-ups. */
  readonly sender = randomBytes(6).toString('base64url');
  private readonly pending = new Map<string, number>();
  private cooldownMs = SHORTEST_COOLDOWN_MS;
  private cooldownUntil = 0;
  private askedAt = -Infinity;
  private timer?: NodeJS.Timeout;
  private sending?: Promise<void>;
  private isClosed = false;

  constructor(
    private readonly database: QueueDatabase,
    private readonly connection: ListenerConnection,
    signals: Signals,
  ) {
    signals.wake$.subscribe((text) => this.receive(text));
  }

  /**
   * Outside a cooldown, gives the sender name with which a statement of our own should notify by
   * itself and save a round trip. During one it gives null: call `everywhere` once the statement
   * has committed.
   */
  tryReserveNotify(jobs: number): string | null {
    const [before, now] = [this.askedAt, performance.now()];
    this.askedAt = now;
    const mayWait = !this.isClosed && (jobs > 1 || now - before < ALONE_MS);
    if (mayWait && (this.timer || this.sending || this.cooldownLeftMs > 0)) return null;
    // More usually follow a statement with many jobs, which may itself outlast the shortest
    // cooldown.
    this.beginCooldown(jobs * SHORTEST_COOLDOWN_MS);
    return this.sender;
  }

  here(queue: string, from: number): void {
    this.received$.next({ queue, from, kind: 'local' });
  }

  /** Passes on a job that an enqueue has handed to this process, once the caller has had its id. */
  handOverHere(text: string): void {
    setImmediate(() => this.connection.secret$.next(text));
  }

  everywhere(queue: string, from: number): void {
    this.here(queue, from);
    // Commits that are learnt of together then share a statement.
    if (this.pending.size === 0) void Promise.resolve().then(() => this.schedule());
    this.pending.set(queue, Math.min(from, this.pending.get(queue) ?? from));
  }

  /** Asks all of a queue's workers to claim, at once and whatever the cooldown. */
  callForHelp(queue: string): void {
    void this.notify([[queue, NO_REWIND]], HELP);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.schedule();
    while (this.sending) await this.sending;
  }

  private get cooldownLeftMs(): number {
    return this.cooldownUntil - performance.now();
  }

  private beginCooldown(ms: number): void {
    this.cooldownMs = Math.min(ms, LONGEST_COOLDOWN_MS);
    this.cooldownUntil = performance.now() + this.cooldownMs;
  }

  private schedule(cooldownMs = SHORTEST_COOLDOWN_MS): void {
    if (this.timer || this.sending || this.pending.size === 0) return;
    const waitMs = this.cooldownLeftMs;
    if (waitMs <= 0 || this.isClosed) this.send(cooldownMs);
    else this.timer = setTimeout(() => this.send(2 * this.cooldownMs), waitMs);
  }

  private send(cooldownMs: number): void {
    const wakes = [...this.pending];
    this.pending.clear();
    this.timer = undefined;
    this.beginCooldown(cooldownMs);
    this.sending = this.notify(wakes, this.sender).then(() => {
      this.sending = undefined;
      this.schedule(2 * this.cooldownMs);
    });
  }

  private notify(wakes: [queue: string, from: number][], sender: string): Promise<void> {
    const via = this.connection.connected ? this.connection : undefined;
    // If it fails, the poll finds these jobs anyway.
    return this.database.call(sendWakes, { wakes, sender }, { via }).catch(() => undefined);
  }

  private receive(text: string): void {
    let wake: unknown;
    try {
      wake = JSON.parse(text);
    } catch {
      return; // Any role may notify on any channel.
    }
    const [queue, from, sender] = Array.isArray(wake) ? (wake as unknown[]) : [];
    if (typeof queue === 'string' && Number.isInteger(from) && sender !== this.sender) {
      const kind = sender === HELP ? 'help' : 'broadcast';
      this.received$.next({ queue, from: Math.max(0, from as number), kind });
    }
  }
}
