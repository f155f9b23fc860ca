import ms from 'ms';
import type { QueueStats } from '../stats/queue-stats.js';

/** What keeps a queue that has a worker and no pause from starting more jobs. */
export interface Restraints {
  areWorkersSilent: boolean;
  /** The kinds among its first ready jobs that no live process takes. Null stands for jobs with none. */
  unservedKinds: (string | null)[];
  /** The pid of the session that has locked its first ready job. */
  lockedBy: number | null;
  /** Its limit on jobs at once, if it has reached that. */
  concurrency: number | null;
  isRateUsedUp: boolean;
  /** The groups that have ready jobs and are paused or at a limit, the most delayed first. */
  groups: { group: string; paused: boolean; lagMs: number }[];
}

/** What a queue's counts do not show. */
export interface Troubles {
  /** How many of the running jobs belong to a process whose lease is over. */
  orphaned: number;
  /** How many jobs wait for code that fits their stored steps. */
  held: number;
  /** The ordering key behind which a due job has waited longest. Such jobs are blocked, so they add no lag. */
  slowestLine: { orderingKey: string; group: string | null; lagMs: number; jobs: number } | null;
}

/** A queue's stats, with what they do not say by themselves. */
export type ExplainedStats<Stats = QueueStats> = Stats &
  Troubles & {
    /** The reason in a few words, if its due jobs are not starting. */
    whyBehind: string | null;
  };

const BEHIND_MS = 10_000;
const MOST_NAMED = 3;

/** Whether the stats alone cannot say why a queue is behind. */
export function needsRestraints({ paused, served, lagMs }: QueueStats): boolean {
  return !paused && served && lagMs >= BEHIND_MS;
}

export function whyBehind(stats: QueueStats & Troubles, restraints?: Restraints): string | null {
  const reason = whyReadyJobsWait(stats, restraints);
  if (reason || !stats.slowestLine || stats.slowestLine.lagMs < BEHIND_MS) return reason;
  const { orderingKey, group, lagMs, jobs } = stats.slowestLine;
  const line = `the ordering key ${orderingKey}${group ? ` of the group ${group}` : ''}`;
  return `${line} has ${jobs.toLocaleString('en')} in line, the oldest for ${ms(lagMs, { long: true })}`;
}

function whyReadyJobsWait(stats: QueueStats, restraints?: Restraints): string | null {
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
  const delayed = groups.filter(({ lagMs }) => lagMs >= stats.lagMs / 2);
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
