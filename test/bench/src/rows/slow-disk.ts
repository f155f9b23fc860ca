import type { Row } from './row.js';

/** The rows that run on both disks. */
const MAIN_ROWS = [
  'drain',
  'enqueue-many',
  'enqueue',
  'transaction',
  'latency',
  'complete-with',
  'complete-batch',
  'value-write',
  'value-read',
  'throttler',
  'throttler-hot',
  'lock',
  'lock-pass',
];

export const slowName = (name: string): string => `${name}-1ms`;

/** The main ones among `rows`, on the slow disk. Their targets are for the machine's own. */
export function onSlowDisk(rows: Row[]): Row[] {
  return MAIN_ROWS.map((name) => {
    const { runs, lines, rounds = 3 } = rows.find((row) => row.name === name)!;
    return {
      name: slowName(name),
      disk: 'slow',
      // A fixed delay sets the pace here, so rounds differ less.
      rounds: Math.min(rounds, 3),
      runs,
      lines: lines
        .filter(({ figure }) => figure !== 'walPerJob')
        .map(({ inRow, ...line }) => ({
          ...line,
          inRow: inRow && slowName(inRow),
          atLeast: undefined,
          atMost: undefined,
        })),
    };
  });
}
