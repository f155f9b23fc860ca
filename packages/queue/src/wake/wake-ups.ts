import { randomBytes } from 'node:crypto';
import { Subject } from 'rxjs';
import type { ListenerConnection } from '../../../notifier/src/index.js';
import type { QueueDatabase } from '../database/queue-database.js';
import type { Signals } from './signals.js';

/** A queue may have work from this time on, in microseconds on the database's clock. */
export interface WakeUp {
  queue: string;
  from: number;
}

/** A `from` that rewinds no cursor. */
export const NO_REWIND = Number.MAX_SAFE_INTEGER;

const SHORTEST_QUIET_MS = 1;
const LONGEST_QUIET_MS = 8;

/**
 * Wakes this process's workers directly, and other processes' by notification. A transaction that
 * notifies holds a server-wide lock through its commit, so wake-ups follow the commit, and after
 * each comes a quiet spell that collects the next. The spell grows while wake-ups keep coming.
 */
export class WakeUps {
  readonly received$ = new Subject<WakeUp>();
  private readonly sender = randomBytes(6).toString('base64url');
  private readonly pending = new Map<string, number>();
  private quietTimer?: NodeJS.Timeout;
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
  takeLeadingEdge(): string | null {
    if (this.isClosed) return this.sender;
    if (this.quietTimer || this.sending) return null;
    this.keepQuiet(SHORTEST_QUIET_MS);
    return this.sender;
  }

  here(queue: string, from: number): void {
    this.received$.next({ queue, from });
  }

  everywhere(queue: string, from: number): void {
    this.here(queue, from);
    this.pending.set(queue, Math.min(from, this.pending.get(queue) ?? from));
    if (!this.quietTimer && !this.sending) this.send(SHORTEST_QUIET_MS);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.quietTimer);
    this.quietTimer = undefined;
    if (!this.sending) this.send(0);
    while (this.sending) await this.sending;
  }

  private keepQuiet(ms: number): void {
    if (this.isClosed) return this.send(0);
    this.quietTimer = setTimeout(() => {
      this.quietTimer = undefined;
      this.send(Math.min(ms * 2, LONGEST_QUIET_MS));
    }, ms);
  }

  private send(quietMs: number): void {
    if (this.pending.size === 0) return;
    const wakes = JSON.stringify([...this.pending]);
    this.pending.clear();
    const via = this.connection.connected ? this.connection : undefined;
    this.sending = this.database
      .call('send_wakes', [wakes, this.sender], { via })
      // The poll finds these jobs anyway.
      .catch(() => undefined)
      .then(() => {
        this.sending = undefined;
        this.keepQuiet(quietMs);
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
      this.here(queue, Math.max(0, from as number));
    }
  }
}
