import {
  type Duration,
  duration,
  oneOf,
  parseOptions,
  PgQueueError,
  record,
  type Rule,
  shape,
  text,
} from '@pg-queue/common';
import {
  jobKey,
  LIMIT_RULES,
  type Limits,
  oneOrList,
  WINDOW_RULES,
} from '../../../model/limits.js';

/** A change to one window of a rate limit. `max: null` removes the window, and `name: null` its name. */
interface WindowChange {
  max: number | null;
  per: Duration;
  name?: string | null;
}

/** What `setLimits` changes. `null` lifts a limit. A rate limit's other windows, and their names, stay. */
export interface LimitOverrides {
  globalConcurrency?: number | null;
  groupConcurrency?: number | null;
  rateLimit?: WindowChange | readonly WindowChange[] | null;
  groupRateLimit?: WindowChange | readonly WindowChange[] | null;
}

/** Options of a change to a pause or to limits. */
export interface GroupOption {
  /** Narrows the call to one group of the queue. For the whole queue leave it out: `undefined` is refused. */
  group?: string;
  /** The `stamp` that `getPolicy` gave. If the pause or the limits have changed since, the call is refused. */
  stamp?: string;
}

/** Options of `resetLimits`. */
export interface ResetOptions extends GroupOption {
  /** Forgets only this one. */
  limit?: keyof Limits;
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
  /** Each limit whole, or null if it is lifted. A rate limit's `per` is in milliseconds. */
  overrides: { [Name in keyof Limits]?: Limits[Name] | null };
  /** Changes with the pause and the limits. A group with no rules of its own has the stamp of its queue. */
  stamp: string;
}

/** A queue's pauses and limits. */
export interface QueuePolicy extends Policy {
  /** The handler's limits. */
  declared: Limits;
  /** The first 1000 groups that are paused or have limits of their own. For a later one, give its `group`. */
  groups: (Policy & { group: string })[];
}

export const GROUP_RULES = { group: jobKey, stamp: text(20) };
export const PAUSE_RULES = { ...GROUP_RULES, for: duration(1) };
export const RESET_RULES = { ...GROUP_RULES, limit: oneOf(Object.keys(LIMIT_RULES)) };

function orNull<Value>(rule: Rule<Value>): Rule<Value | null> {
  return (value, name) => (value === null ? null : rule(value, name));
}

const { max, per, name } = WINDOW_RULES;
const windows = oneOrList(shape({ max: orNull(max), per, name: orNull(name) }, ['max', 'per']));
const OVERRIDE_RULES = {
  globalConcurrency: orNull(LIMIT_RULES.globalConcurrency),
  groupConcurrency: orNull(LIMIT_RULES.groupConcurrency),
  rateLimit: orNull(windows),
  groupRateLimit: orNull(windows),
};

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
