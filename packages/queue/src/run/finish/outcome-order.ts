import { type Observable, Subject } from 'rxjs';
import type { Attempt } from '../ownership/attempt.js';
import type { LeaseTerm } from '../ownership/lease-term.js';
import type { Outcome } from './outcome.js';

/**
 * Announces each stored outcome once, and before its job's next attempt starts in this process. The
 * reply to the claim that takes a job again can overtake the reply to the outcome that put it back.
 * But that claim proves that the outcome is stored.
 */
export class OutcomeOrder {
  readonly outcomes$ = new Subject<readonly Outcome[]>();
  /** By job id: outcomes on their way to the database, after which the job may run again. */
  private readonly unconfirmed = new Map<string, Outcome>();
  private readonly announcedEarly = new Set<Attempt>();

  constructor(recorded$: Observable<readonly Outcome[]>, lost$: Observable<LeaseTerm>) {
    recorded$.subscribe((outcomes) => this.recorded(outcomes));
    // Outcomes of a lost lease are dropped, so no reply will come for them.
    lost$.subscribe(() => {
      this.unconfirmed.clear();
      this.announcedEarly.clear();
    });
  }

  sending(outcome: Outcome): void {
    const { kind, attempt } = outcome;
    if (kind === 'completed' || kind === 'released' || attempt.claim.term.isLost) return;
    this.unconfirmed.set(attempt.id, outcome);
  }

  starting(attempts: readonly Attempt[]): void {
    if (this.unconfirmed.size === 0) return;
    for (const { id } of attempts) {
      const earlier = this.unconfirmed.get(id);
      if (!earlier) continue;
      this.unconfirmed.delete(id);
      this.announcedEarly.add(earlier.attempt);
      this.outcomes$.next([earlier]);
    }
  }

  private recorded(outcomes: readonly Outcome[]): void {
    const { unconfirmed, announcedEarly } = this;
    if (unconfirmed.size + announcedEarly.size === 0) return this.outcomes$.next(outcomes);
    for (const { attempt } of outcomes) {
      if (unconfirmed.get(attempt.id)?.attempt === attempt) unconfirmed.delete(attempt.id);
    }
    const unannounced = outcomes.filter(({ attempt }) => !announcedEarly.delete(attempt));
    if (unannounced.length > 0) this.outcomes$.next(unannounced);
  }
}
