import { type Duration, duration, integer, shape } from '@pg-queue/common';
import { textCheck } from './option-checks.js';

/** At most `max` starts, retries included, in any window of `per`. */
export interface RateLimit {
  max: number;
  per: Duration;
}

/** Limits that hold over all processes. Those for groups do not apply to jobs in no group. */
export interface Limits {
  /** Jobs of the queue that run at once. */
  globalConcurrency?: number;
  /** Jobs of each group that run at once. */
  groupConcurrency?: number;
  /** Starts for the whole queue. */
  rateLimit?: RateLimit;
  /** Starts for each group. */
  groupRateLimit?: RateLimit;
}

const count = integer(1, 1_000_000_000);
const rateLimit = shape({ max: count, per: duration(1, 366 * 86_400_000) }, ['max', 'per']);

/** What these rules give is also the form in which the database stores limits. */
export const LIMIT_RULES = {
  globalConcurrency: count,
  groupConcurrency: count,
  rateLimit,
  groupRateLimit: rateLimit,
};

/** A group's name, or a unique, debounce, throttle or ordering key. Three must fit an index entry. */
export const jobKeyCheck = textCheck(500);
export const jobKey = jobKeyCheck.rule;
