const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (value: number): string => whole.format(value);
export const compact = (value: number): string => short.format(value);
export const plural = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

/** The total of these states in these queues, marked if any part of it is an estimate. */
export function jobCount<Stats extends { exactUpTo: number; isBlockedSampled?: boolean }>(
  queues: readonly Stats[],
  ...states: (keyof Stats)[]
): string {
  const parts = queues.flatMap((stats) =>
    states.map((state) => ({
      jobs: stats[state] as number,
      isEstimate:
        (state === 'blocked' && stats.isBlockedSampled) ||
        (state !== 'running' && (stats[state] as number) > stats.exactUpTo),
    })),
  );
  const total = sum(parts, ({ jobs }) => jobs);
  return parts.some(({ isEstimate }) => isEstimate) ? `~${compact(total)}` : count(total);
}

function scaled(value: number, units: [size: number, name: string][]): string {
  const [size, name] = units.findLast(([size]) => value >= size) ?? units[0]!;
  const amount = value / size;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${name}`;
}

export const TIME_UNITS: [size: number, name: string][] = [
  [1, 'ms'],
  [1000, 's'],
  [60_000, 'min'],
  [3_600_000, 'h'],
  [86_400_000, 'd'],
];

export const duration = (ms: number): string => scaled(ms, TIME_UNITS);

export function bytes(value: number): string {
  return scaled(
    value,
    ['B', 'kB', 'MB', 'GB', 'TB'].map((name, power) => [1024 ** power, name]),
  );
}

/** How far the server's clock is ahead of the browser's. */
export const serverClock = { aheadMs: 0 };

export function relative(time: Date): string {
  const ms = time.getTime() - Date.now() - serverClock.aheadMs;
  if (Math.abs(ms) < 1000) return 'now';
  const span = duration(Math.round(Math.abs(ms) / 1000) * 1000);
  return ms > 0 ? `in ${span}` : `${span} ago`;
}

/** The largest unit that divides a span. */
export const unitOf = (ms: number): [size: number, name: string] =>
  TIME_UNITS.findLast(([size]) => ms % size === 0) ?? TIME_UNITS[0]!;

/** A span with nothing rounded away. */
export function exactDuration(ms: number): string {
  const [size, name] = unitOf(ms);
  return `${ms / size} ${name}`;
}

/** In the viewer's zone or the given one, which it names. */
export function dateTime(time: Date, timeZone?: string): string {
  return time.toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'long', timeZone });
}

export function sum<T>(items: readonly T[], pick: (item: T) => number): number {
  return items.reduce((total, item) => total + pick(item), 0);
}
