import type { Row } from './row.js';

/** The rows that run on both disks. */
const MAIN_ROWS = ['drain', 'enqueue', 'transaction', 'latency', 'complete-with'];

export const slowName = (name: string): string => `${name}-1ms`;

/** The main ones among `rows`, on the slow disk. Their targets are for the machine's own. */
export function onSlowDisk(rows: Row[]): Row[] {
  return MAIN_ROWS.map((name) => {
    const { runs, lines, farBehind = [] } = rows.find((row) => row.name === name)!;
    return {
      name: slowName(name),
      disk: 'slow',
      rounds: 2,
      runs,
      farBehind: name === 'drain' ? [...farBehind, 'graphile-500', 'pg-boss-4'] : farBehind,
      lines: lines
        .filter(({ figure }) => figure !== 'walPerJob' && figure !== 'p99')
        .map(({ inRow, ...line }) => ({
          ...line,
          inRow: inRow && slowName(inRow),
          atLeast: undefined,
          atMost: undefined,
        })),
    };
  });
}
