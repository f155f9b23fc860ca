/** The nicknames that Nest's `@Cron` takes and Croner does not. */
const NICKNAMES = new Map([
  ['@secondly', '* * * * * *'],
  ['@minutely', '0 * * * * *'],
  ['@weekdays', '0 0 0 * * 1-5'],
  ['@weekends', '0 0 0 * * 0,6'],
]);

/** The values of each of the six fields. Sunday is both 0 and 7. */
const BOUNDS = [
  { low: 0, high: 59, size: 60 },
  { low: 0, high: 59, size: 60 },
  { low: 0, high: 23, size: 24 },
  { low: 1, high: 31, size: 31 },
  { low: 1, high: 12, size: 12 },
  { low: 0, high: 7, size: 7 },
];

/** Rewrites the forms that only Nest's `@Cron` takes. All else, right or wrong, is left to Croner. */
export function forCroner(expression: string): string {
  const fields = expression.trim().split(/\s+/);
  if (fields.length !== 5 && fields.length !== 6) {
    return NICKNAMES.get(expression.trim().toLowerCase()) ?? expression;
  }
  return BOUNDS.slice(-fields.length)
    .map(({ low, high, size }, index) =>
      (fields[index] as string).replace(
        /(?<=^|,)(\*|\w+)(-\w+)?\/(\d+)(?=,|$)/g,
        (whole, from: string, to: string | undefined, step: string) => {
          // A step that is longer than the field never gets past the first value.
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
