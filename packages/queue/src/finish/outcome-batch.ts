import type { Charset, SqlValue } from '../../../common/src/index.js';
import type { Claim } from '../claim/claim.js';
import { idArray } from '../database/queue-database.js';
import type { LeaseTerm } from '../lease/lease-term.js';
import type { Outcome } from './outcome.js';

/** The outcome with a note in place of its result or error, if it still has one to give up. */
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

/** The arguments of record-outcomes.sql. */
export function encode(
  term: LeaseTerm,
  outcomes: readonly Outcome[],
  charset: Charset,
): SqlValue[] {
  const completed: string[] = [];
  const marked: string[] = [];
  const results: string[] = [];
  const returns: string[] = [];
  for (const { attempt, kind, result, error, delayMs } of outcomes) {
    if (kind !== 'completed') {
      const permanent = kind === 'dead' || undefined;
      returns.push(`"${attempt.id}":${JSON.stringify({ delayMs, error, permanent })}`);
    } else if (attempt.completion === 'committed') {
      marked.push(attempt.id);
    } else {
      completed.push(attempt.id);
      if (result) results.push(`"${attempt.id}":${JSON.stringify(result)}`);
    }
  }
  const counts = [...countByClaim(outcomes)];
  const closed = counts.filter(([claim, count]) => claim.unrecorded === count);
  const object = (members: string[]): string | null =>
    members.length ? charset.escapeInStrings(`{${members.join()}}`) : null;
  return [
    term.processId,
    idArray(counts.map(([claim]) => claim.ticket)),
    idArray(completed),
    object(results),
    object(returns),
    idArray(closed.map(([claim]) => claim.ticket)),
    idArray(marked),
    idArray(counts.map(([, count]) => count)),
  ];
}
