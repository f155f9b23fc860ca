import ms from 'ms';
import type { Restraints, SurveyedStats } from './calls.js';

const BEHIND_MS = 10_000;
const MOST_NAMED = 3;

/** Whether the stats alone cannot say why a queue is behind. */
export function needsRestraints({ paused, served, readyLagMs }: SurveyedStats): boolean {
  return !paused && served && readyLagMs >= BEHIND_MS;
}

export function whyBehind(stats: SurveyedStats, restraints?: Restraints): string | null {
  const reason = whyReadyJobsWait(stats, restraints);
  if (reason || !stats.slowestLine || stats.slowestLine.lagMs < BEHIND_MS) return reason;
  const { orderingKey, group, lagMs, jobs } = stats.slowestLine;
  const line = `the ordering key ${orderingKey}${group ? ` of the group ${group}` : ''}`;
  return `${line} has ${jobs.toLocaleString('en')} in line, the oldest for ${ms(lagMs, { long: true })}`;
}

function whyReadyJobsWait(stats: SurveyedStats, restraints?: Restraints): string | null {
  if (stats.ready === 0) return null;
  if (stats.paused) return 'the queue is paused';
  if (!stats.served) return 'no live process has a handler for it';
  if (!needsRestraints(stats)) return null;
  const { areWorkersSilent, lockedBy, concurrency, isRateUsedUp, groups = [] } = restraints ?? {};
  if (areWorkersSilent) return 'its workers have stopped answering, and may have crashed';
  const kind = restraints?.unservedKinds[0];
  if (kind !== undefined)
    return `no live process has a handler for ${kind ? `the kind ${kind}` : 'jobs with no kind'}`;
  if (lockedBy) return `an open transaction, of Postgres pid ${lockedBy}, has locked its jobs`;
  if (concurrency) return `it is at its limit of ${concurrency.toLocaleString('en')} at once`;
  if (isRateUsedUp) return 'it is at its limit on starts';

  // A group whose jobs are much newer than the queue's oldest does not explain its lag.
  const delayed = groups.filter(({ lagMs }) => lagMs >= stats.readyLagMs / 2);
  const paused = delayed.filter((group) => group.paused);
  const limited = delayed.filter((group) => !group.paused);
  const reasons = [
    paused.length > 0 && `${subjectFor(paused)} paused`,
    limited.length > 0 && `${subjectFor(limited)} at a limit`,
  ];
  return reasons.filter(Boolean).join(', and ') || 'its workers seem too few or too slow';
}

function subjectFor(groups: Restraints['groups']): string {
  const names = groups.slice(0, MOST_NAMED).map(({ group }) => group);
  if (groups.length === 1) return `the group ${names[0]} is`;
  return `the groups ${names.join(', ')}${groups.length > MOST_NAMED ? ' and others' : ''} are`;
}
