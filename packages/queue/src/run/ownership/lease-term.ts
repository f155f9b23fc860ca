import { performance } from '@pg-queue/common';
import type { ArgumentsTo } from '../../store/calls/sql-function.js';
import type { releaseUnheardClaims } from './calls.js';
import type { Claim } from './claim.js';

/** One unbroken period under one process id, with the claims made in it. Once lost, it stays lost. */
export class LeaseTerm {
  isLost = false;
  /** When a claim's reply last failed to arrive. */
  unheardAt?: number;
  /** It has offered slots, so it may own a job that it has not heard of. */
  hasOffered = false;
  /** Claims that are under way, or that have a job whose outcome is not yet recorded. */
  readonly openClaims = new Set<Claim>();
  private lastTicket = 0;

  constructor(
    readonly processId: number,
    private safeUntil: number,
  ) {}

  /** Whether nobody can have taken this term's jobs yet. Jobs start only while that is so. */
  isSafeAt(now: number): boolean {
    return !this.isLost && now < this.safeUntil;
  }

  extend(safeUntil: number): void {
    this.safeUntil = Math.max(this.safeUntil, safeUntil);
  }

  /** Ends the term at shutdown. A claim of which nothing has started must cost no attempt. */
  giveUp(): void {
    this.isLost = true;
    for (const claim of this.openClaims) {
      if (claim.attempts.some((attempt) => attempt.hasStarted)) continue;
      claim.close();
      this.unheardAt = performance.now();
    }
  }

  nextTicket(): number {
    return ++this.lastTicket;
  }

  /** The claims that this term knows of. The database hands back the jobs of any other. */
  knownClaims(): ArgumentsTo<typeof releaseUnheardClaims> {
    const openTickets = Array.from(this.openClaims, (claim) => claim.ticket);
    return { process: this.processId, lastTicket: this.lastTicket, openTickets };
  }
}
