import ms from 'ms';
import { invalidOption, type Rule } from './parse-options.js';

/** Milliseconds, or text such as `'30s'`, `'15m'` or `'7d'`. */
export type Duration = number | string;

const MAX_DURATION_MS = ms('100y');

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
    const expected = `milliseconds or text such as '30s', from ${exactly(min)} to ${exactly(max)}`;
    throw invalidOption(name, expected, value);
  };
}

/** `ms` rounds, and a bound that was rounded up would itself be refused. */
function exactly(bound: number): string {
  const short = ms(bound);
  return ms(short as ms.StringValue) === bound ? short : `${bound}ms`;
}
