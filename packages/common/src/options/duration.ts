import ms from 'ms';
import { invalidOption, type Rule } from './parse-options.js';

/** Milliseconds, or text such as `'30s'`, `'15m'` or `'7d'`. */
export type Duration = number | string;

export const MAX_DURATION_MS = ms('100y');

const UNITS = `ms msec msecs millisecond milliseconds s sec secs second seconds m min mins minute minutes
  h hr hrs hour hours d day days w week weeks y yr yrs year years`;

/** Milliseconds for each unit that `ms` reads, and for none. The package does not export its list. */
export const MS_PER_UNIT: Record<string, number> = Object.fromEntries(
  ['', ...UNITS.split(/\s+/)].map((unit) => [unit, ms(`1${unit}` as ms.StringValue)]),
);

/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** A rule that gives whole milliseconds. */
export function duration(min = 0, max = MAX_DURATION_MS): Rule<number> {
  return (value, name) => {
    const parsed = typeof value === 'string' && value !== '' ? ms(value as ms.StringValue) : value;
    if (typeof parsed === 'number' && parsed >= min && parsed <= max) {
      // Text is rounded, because '1.1h' multiplies out to a hair over its whole milliseconds.
      return typeof value === 'string' ? Math.round(parsed) : Math.ceil(parsed);
    }
    throw invalidOption(name, expectedDuration(min, max), value);
  };
}

/** How an error describes the durations in a range. */
export function expectedDuration(min: number, max: number): string {
  return `milliseconds or text such as '30s', from ${exactly(min)} to ${exactly(max)}`;
}

/** `ms` rounds, and a bound that was rounded up would itself be refused. */
function exactly(bound: number): string {
  const short = ms(bound);
  return ms(short as ms.StringValue) === bound ? short : `${bound}ms`;
}
