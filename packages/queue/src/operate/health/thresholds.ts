import {
  type Duration,
  duration,
  integer,
  invalidOption,
  parseOptions,
  type Rule,
  shape,
} from '@pg-queue/common';

/** The values from which a measure is a warning, and critical. Either may be left at its default. */
export interface Threshold<Value = number> {
  warning?: Value;
  critical?: Value;
}

/** The values at which the database report warns. */
export interface DatabaseThresholds {
  /** Dead rows in a table, once they are over half its live rows. Default 1 and 10 million. */
  deadRows?: Threshold;
  /** Unused bytes in a table or index that is over four times its need. Default 512 MiB and 10 GiB. */
  bloatBytes?: Threshold;
  /** How long the vacuum horizon has been held. Default `'5m'` and `'1h'`. */
  horizonAge?: Threshold<Duration>;
  /** The same in transactions, for a holder whose start is unknown. Default 1 and 50 million. */
  horizonTransactions?: Threshold;
  /** The age of the oldest unfrozen transaction id. Default 300 million and 1 billion. */
  transactionIdAge?: Threshold;
  /** How full the notification queue is, from 0 to 1. Default 0.1 and 0.5. */
  notificationQueue?: Threshold;
}

export type ThresholdValues = Record<keyof DatabaseThresholds, Required<Threshold>>;

const DEFAULTS: ThresholdValues = {
  deadRows: { warning: 1e6, critical: 10e6 },
  bloatBytes: { warning: 2 ** 29, critical: 10 * 2 ** 30 },
  horizonAge: { warning: 300_000, critical: 3_600_000 },
  horizonTransactions: { warning: 1e6, critical: 50e6 },
  // Autovacuum normally starts to freeze at 200 million.
  transactionIdAge: { warning: 300e6, critical: 1e9 },
  notificationQueue: { warning: 0.1, critical: 0.5 },
};

const fraction: Rule<number> = (value, name) => {
  if (typeof value === 'number' && value >= 0 && value <= 1) return value;
  throw invalidOption(name, 'a number from 0 to 1', value);
};

const threshold = (rule: Rule<number>): Rule<Threshold> => shape({ warning: rule, critical: rule });
const count = threshold(integer(0, Number.MAX_SAFE_INTEGER));

const RULES = {
  deadRows: count,
  bloatBytes: count,
  horizonAge: threshold(duration()),
  horizonTransactions: count,
  transactionIdAge: count,
  notificationQueue: threshold(fraction),
};

/** Checks thresholds, and fills in the defaults. */
export function parseThresholds(thresholds: DatabaseThresholds | undefined): ThresholdValues {
  const given = parseOptions(thresholds, RULES, 'thresholds');
  const values = { ...DEFAULTS };
  for (const key of Object.keys(given) as (keyof ThresholdValues)[]) {
    values[key] = { ...DEFAULTS[key], ...given[key] };
  }
  return values;
}

export function levelOf(
  value: number,
  { warning, critical }: Required<Threshold>,
): 'warning' | 'critical' | undefined {
  if (value >= critical) return 'critical';
  return value >= warning ? 'warning' : undefined;
}
