import {
  type Duration,
  duration,
  parseOptions,
  PgQueueError,
  record,
  type Rule,
} from '@pg-queue/common';
import { jobKey, LIMIT_RULES, type Limits } from '../../../model/limits.js';
import { refuseUndefinedFilters } from '../search/job-filter.js';

/** Limits set at run time. `null` lifts the handler's limit. */
export type LimitOverrides = { [Name in keyof Limits]?: Limits[Name] | null };

/** Narrows a call to one group of the queue. For the whole queue leave it out: `undefined` is refused. */
export interface GroupOption {
  group?: string;
}

/** Options of `pause`. */
export interface PauseOptions extends GroupOption {
  /** Resume after this long. By default the pause lasts until `resume`. */
  for?: Duration;
}

/** What has been set at run time for a queue or a group. */
export interface Policy {
  paused: boolean;
  /** Null unless the pause ends on its own. */
  pausedUntil: Date | null;
  /** A rate limit's `per` is in milliseconds. */
  overrides: LimitOverrides;
}

/** A queue's pauses and limits. */
export interface QueuePolicy extends Policy {
  /** The handler's limits. */
  declared: Limits;
  /** The first 1000 groups that are paused or have limits of their own. */
  groups: (Policy & { group: string })[];
}

const GROUP_RULES = { group: jobKey };
export const PAUSE_RULES = { ...GROUP_RULES, for: duration(1) };

/** The group that a call's options name, or undefined if the call is for the whole queue. */
export function groupOf(options: GroupOption | undefined, call: string): string | undefined {
  const { group } = parseOptions(options, GROUP_RULES, call);
  refuseUndefinedFilters(options, call);
  return group;
}

const OVERRIDE_RULES = Object.fromEntries(
  Object.entries(LIMIT_RULES).map(([key, rule]): [string, Rule<unknown>] => [
    key,
    (value, name) => (value === null ? null : rule(value, name)),
  ]),
);

const FOR_GROUPS = { globalConcurrency: 'groupConcurrency', rateLimit: 'groupRateLimit' };

export function limitOverrides(given: unknown, group: string | undefined): object {
  const limits = parseOptions(record(given, 'setLimits'), OVERRIDE_RULES, 'setLimits');
  for (const [name, forGroups] of Object.entries(FOR_GROUPS)) {
    if (group !== undefined && name in limits) {
      throw new PgQueueError(
        'INVALID_OPTION',
        `setLimits.${name} is for a whole queue. For one group, set ${forGroups}.`,
      );
    }
  }
  return limits;
}
