import type { StoredResult } from '../../model/stored-result.js';
import type { ArgumentsTo } from '../../store/calls/sql-function.js';
import type { Claim } from '../ownership/claim.js';
import type { LeaseTerm } from '../ownership/lease-term.js';
import type { recordOutcomes, ReliedOn, Returned } from './calls.js';
import type { Outcome } from './outcome.js';

/**
 * Replaces a result or error that the database refused with a note. Undefined if there is none left
 * to replace.
 */
export function withoutText(outcome: Outcome, reason: string): Outcome | undefined {
  const message = `It could not be stored. ${reason.replace(/[^ -~]/g, '?')}`;
  const { result, error } = outcome;
  if (typeof result === 'string') return { ...outcome, result: { error: message } };
  if (!error || error.name === 'UnstorableError') return undefined;
  return { ...outcome, error: { name: 'UnstorableError', message } };
}

export function countByClaim(outcomes: readonly Outcome[]): Map<Claim, number> {
  const counts = new Map<Claim, number>();
  for (const { attempt } of outcomes)
    counts.set(attempt.claim, (counts.get(attempt.claim) ?? 0) + 1);
  return counts;
}

export function argumentsFor(
  term: LeaseTerm,
  outcomes: readonly Outcome[],
): ArgumentsTo<typeof recordOutcomes> {
  const completed: string[] = [];
  const marked: string[] = [];
  let results: Record<string, StoredResult> | null = null;
  let returns: Record<string, Returned> | null = null;
  let reliedOn: ReliedOn | null = null;
  for (const { attempt, kind, result, error, delayMs } of outcomes) {
    if (attempt.reliedOn && !error) (reliedOn ??= {})[attempt.id] = attempt.reliedOn;
    if (kind !== 'completed') {
      (returns ??= {})[attempt.id] = {
        delayMs,
        error,
        permanent: kind === 'dead' || undefined,
        parked: (kind === 'snoozed' && attempt.isParked) || undefined,
      };
    } else if (attempt.completion === 'committed') {
      marked.push(attempt.id);
    } else {
      completed.push(attempt.id);
      if (result) (results ??= {})[attempt.id] = result;
    }
  }
  const counts = [...countByClaim(outcomes)];
  return {
    ...{ completed, marked, results, returns, reliedOn },
    process: term.processId,
    tickets: counts.map(([claim]) => claim.ticket),
    counts: counts.map(([, count]) => count),
    closed: counts
      .filter(([claim, count]) => claim.unrecorded === count)
      .map(([claim]) => claim.ticket),
  };
}
