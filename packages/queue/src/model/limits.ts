import {
  type Duration,
  duration,
  integer,
  invalidOption,
  type Rule,
  shape,
  text,
} from '@pg-queue/common';
import { textCheck } from './option-checks.js';

/** At most `max` starts, retries included, in any window of `per`. */
export interface RateLimit {
  max: number;
  per: Duration;
  /** Limits with one name are one budget over all queues, such as for one outside API. */
  name?: string;
}

/** Limits that hold over all processes. Those for groups do not apply to jobs in no group. */
export interface Limits {
  /** Jobs of the queue that run at once. */
  globalConcurrency?: number;
  /** Jobs of each group that run at once. */
  groupConcurrency?: number;
  /** Starts for the whole queue. A list applies all of its limits. */
  rateLimit?: RateLimit | readonly RateLimit[];
  /** Starts for each group. A list applies all of its limits. */
  groupRateLimit?: RateLimit | readonly RateLimit[];
}

const count = integer(1, 1_000_000_000);
const per = duration(1, 366 * 86_400_000);
const MOST_RATES = 10;

export const WINDOW_RULES = { max: count, per, name: text(200) };

/** One window of a rate limit, or a list of them. */
export function oneOrList<Rate>(oneRate: Rule<Rate>): Rule<Rate | Rate[]> {
  return (value, name) => {
    if (!Array.isArray(value)) return oneRate(value, name);
    if (value.length === 0 || value.length > MOST_RATES) {
      throw invalidOption(name, `{ max, per }, or a list of 1 to ${MOST_RATES} of them`, value);
    }
    return Array.from(value, (rate, index) => oneRate(rate, `${name}[${index}]`));
  };
}

const rateLimit = oneOrList(shape(WINDOW_RULES, ['max', 'per']));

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
