import { setTimeout as sleep } from 'node:timers/promises';
import { filter, firstValueFrom, Subject } from 'rxjs';
import { performance, settlesWithin } from '@pg-queue/common';

/** Time for a server to read a greeting and answer it, even behind a pooler, where both sides poll. */
const GREETING_MS = 1000;
/** A server that has sent nothing this long after a request is greeted. */
const PATIENCE_MS = 500;
/** If it then stays silent this long, it is gone. The sum fits in the 5 s that socket.io waits. */
const SILENCE_MS = 2500;
/** The checks within this time share one greeting. */
const SHARING_MS = 50;
/** Twice the time between socket.io's heartbeats. */
const OVERDUE_MS = 10_000;

interface PeersWiring {
  /** Asks every server for a sign of life, and resolves when the question has been through the channel. */
  greet(): Promise<void>;
  isAlone(): boolean;
  forget(uid: string): void;
}

/**
 * The other servers of one namespace. Silence counts only from when our own greeting has come back,
 * so a server that has lost its database never concludes that it is alone.
 */
export class Peers {
  /** Whether the servers that were there before this one have had time to say so. */
  areKnown = false;
  /** Resolves once the others can read that this server is there. */
  readonly greeted: Promise<void>;
  private readonly known: Promise<void>;
  private readonly heardAt = new Map<string, number>();
  private readonly changes = new Subject<void>();
  private nextRollCall?: Promise<void>;

  constructor(private readonly wiring: PeersWiring) {
    this.greeted = wiring.greet();
    this.known = this.greeted.then(async () => {
      if (!wiring.isAlone()) await sleep(GREETING_MS, undefined, { ref: false });
      this.areKnown = true;
    });
  }

  /** Waits to know the others, and leaves a request half of its timeout. */
  async learn(timeoutMs: number): Promise<void> {
    if (!this.areKnown) await Promise.all([this.greeted, settlesWithin(this.known, timeoutMs / 2)]);
  }

  hear(uid: string, isLeaving: boolean): void {
    if (isLeaving) this.heardAt.delete(uid);
    else this.heardAt.set(uid, performance.now());
    this.changes.next();
  }

  /** Resolves when each server has been heard again, or has been found to be gone. */
  async check(): Promise<void> {
    const since = performance.now();
    const isDone = (): boolean => this.silentSince(since).length === 0;
    if (isDone()) return;
    const done = firstValueFrom(this.changes.pipe(filter(isDone)));
    if (!(await settlesWithin(done, PATIENCE_MS))) await Promise.race([done, this.rollCall()]);
  }

  checkOverdue(): void {
    if (this.silentSince(performance.now() - OVERDUE_MS).length > 0) void this.rollCall();
  }

  private rollCall(): Promise<void> {
    return (this.nextRollCall ??= (async () => {
      await sleep(SHARING_MS);
      this.nextRollCall = undefined;
      const since = performance.now();
      await this.wiring.greet();
      await sleep(SILENCE_MS, undefined, { ref: false });
      // Answers that were stored in time may be unread, if this process has stalled.
      await this.wiring.greet();
      for (const uid of this.silentSince(since)) this.wiring.forget(uid);
    })());
  }

  private silentSince(time: number): string[] {
    return [...this.heardAt].filter(([, at]) => at < time).map(([uid]) => uid);
  }
}
