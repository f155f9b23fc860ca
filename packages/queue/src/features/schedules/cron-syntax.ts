/** The nicknames that Nest's `@Cron` takes and Croner does not. */
const NICKNAMES = new Map([
  ['@secondly', '* * * * * *'],
  ['@minutely', '0 * * * * *'],
  ['@weekdays', '0 0 0 * * 1-5'],
  ['@weekends', '0 0 0 * * 0,6'],
]);

/** The values of each of the six fields. Sunday is both 0 and 7. */
const BOUNDS = [
  { low: 0, high: 59, size: 60, unit: 'seconds' },
  { low: 0, high: 59, size: 60, unit: 'minutes' },
  { low: 0, high: 23, size: 24, unit: 'hours' },
  { low: 1, high: 31, size: 31, unit: 'days' },
  { low: 1, high: 12, size: 12, unit: 'months' },
  { low: 0, high: 7, size: 7, unit: 'days' },
];

const STEP = /(?<=^|,)(\*|\w+)(-\w+)?\/(\d+)(?=,|$)/g;

const MONTHS_AND_DAYS =
  'jan feb mar apr may jun jul aug sep oct nov dec sun mon tue wed thu fri sat'.split(' ');

function valueOf(text: string): number {
  const index = MONTHS_AND_DAYS.indexOf(text.toLowerCase());
  return index < 0 ? Number(text) : index < 12 ? index + 1 : index - 12;
}

/**
 * Why a step of a valid expression does not mean what it says, if one does not. A step starts again with
 * its field, so `*\/90` minutes is hourly, and `*\/45` waits 15 minutes every other time.
 */
export function misleadingStep(expression: string): string | undefined {
  const fields = expression.trim().split(/\s+/);
  for (const [index, { low, high, size, unit }] of BOUNDS.slice(-fields.length).entries()) {
    for (const [whole, from, to, digits] of (fields[index] as string).matchAll(STEP)) {
      const step = Number(digits);
      const first = from === '*' ? low : valueOf(from as string);
      // A range may end with Sunday by name.
      const last = to ? valueOf(to.slice(1)) || high : high;
      const fillsField = !to || last - first + 1 >= size;
      // Months differ in length, so no step of days starts again in time.
      const isEven = fillsField && size % step === 0 && size !== 31 && first - low < step;
      if (
        isEven ||
        step <= (fillsField ? Math.min(size / 2, last - first) : last - first) ||
        step === 1
      )
        continue;
      return `"${whole}" does not fire every ${step} ${unit}, since a step starts again with its field or range.`;
    }
  }
  return undefined;
}

/** Rewrites the forms that only Nest's `@Cron` takes. All else, right or wrong, is left to Croner. */
export function forCroner(expression: string): string {
  const fields = expression.trim().split(/\s+/);
  if (fields.length !== 5 && fields.length !== 6) {
    return NICKNAMES.get(expression.trim().toLowerCase()) ?? expression;
  }
  return BOUNDS.slice(-fields.length)
    .map(({ low, high, size }, index) =>
      (fields[index] as string).replace(
        STEP,
        (whole, from: string, to: string | undefined, step: string) => {
          // Such a step is refused now, but a stored schedule may have one. It never gets past the first value.
          if (Number(step) > size) {
            return from === '*' ? `${low}-${low}/1` : `${from}-${from}/1`;
          }
          // Every day. Only as a star does it leave the choice of days to the other day field.
          if ((size === 31 || size === 7) && (whole === '1/1' || whole === `${low}/1`)) return '*';
          // `0/15` runs from 0 to the end of the field.
          return from === '*' || to ? whole : `${from}-${high}/${step}`;
        },
      ),
    )
    .join(' ');
}
