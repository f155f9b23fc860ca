import { randomBytes } from 'node:crypto';
import { Subject } from 'rxjs';
import { clearTimeout, performance, setTimeout } from '@pg-queue/common';
import type { ListenerConnection } from '@pg-queue/notifier';
import type { QueueDatabase } from '../calls/queue-database.js';
import { sendWakes } from './calls.js';
import type { Signals } from './signals.js';

/** A queue may have work from this time on, in microseconds on the database's clock. */
export interface WakeUp {
  queue: string;
  from: number;
  /** It came from another process, so every worker has got it. */
  isBroadcast: boolean;
}

/** A `from` that rewinds no cursor. */
export const NO_REWIND = Number.MAX_SAFE_INTEGER;

const SHORTEST_QUIET_MS = 1;
const LONGEST_QUIET_MS = 16;

/**
 * Wakes this process's workers directly, and other processes' by notification. A transaction that
 * notifies holds a server-wide lock through its commit, so wake-ups follow the commit, and after
 * each comes a quiet spell that collects the next. The spell grows while wake-ups keep coming.
 */
export class WakeUps {
  readonly received$ = new Subject<WakeUp>();
  private readonly sender = randomBytes(6).toString('base64url');
  private readonly pending = new Map<string, number>();
  private quietMs = SHORTEST_QUIET_MS;
  private quietUntil = 0;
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
   * Outside a quiet spell, the sender name with which a statement of our own should notify by itself
   * and save a round trip. Otherwise null: call `everywhere` once it has committed.
   */
  takeLeadingEdge(jobs: number): string | null {
    if (!this.isClosed && (this.timer || this.sending || this.quietLeftMs > 0)) return null;
    // A statement with many jobs is one of a stream, and may itself outlast the shortest spell.
    this.beginQuietSpell(jobs * SHORTEST_QUIET_MS);
    return this.sender;
  }

  here(queue: string, from: number): void {
    this.received$.next({ queue, from, isBroadcast: false });
  }

  everywhere(queue: string, from: number): void {
    this.here(queue, from);
    this.pending.set(queue, Math.min(from, this.pending.get(queue) ?? from));
    this.schedule();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.schedule();
    while (this.sending) await this.sending;
  }

  private get quietLeftMs(): number {
    return this.quietUntil - performance.now();
  }

  private beginQuietSpell(ms: number): void {
    this.quietMs = Math.min(ms, LONGEST_QUIET_MS);
    this.quietUntil = performance.now() + this.quietMs;
  }

  private schedule(quietMs = SHORTEST_QUIET_MS): void {
    if (this.timer || this.sending || this.pending.size === 0) return;
    const waitMs = this.quietLeftMs;
    if (waitMs <= 0 || this.isClosed) this.send(quietMs);
    else this.timer = setTimeout(() => this.send(2 * this.quietMs), waitMs);
  }

  private send(quietMs: number): void {
    const wakes = [...this.pending];
    this.pending.clear();
    this.timer = undefined;
    this.beginQuietSpell(quietMs);
    const via = this.connection.connected ? this.connection : undefined;
    this.sending = this.database
      .call(sendWakes, { wakes, sender: this.sender }, { via })
      // The poll finds these jobs anyway.
      .catch(() => undefined)
      .then(() => {
        this.sending = undefined;
        this.schedule(2 * this.quietMs);
      });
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
      this.received$.next({ queue, from: Math.max(0, from as number), isBroadcast: true });
    }
  }
}
