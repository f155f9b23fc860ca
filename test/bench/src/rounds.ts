// Who runs when. Nothing here looks at our figures or at a target.
import { times } from '../../support/times.js';
import { isHeadline } from './report/headlines.js';
import type { RowResult } from './report/results.js';
import { medianOf, rank } from './report/verdict.js';
import { RATE, type Line, type Row } from './rows/row.js';

/** A peer that reaches less than this share of the best one sits out the later rounds. */
const IN_CONTENTION = 0.7;

/**
 * Every row's first round, then the second rounds, and so on, which spreads a drifting machine
 * over all rows. The README's rows lead the later rounds, since a run may end before the last.
 */
export function turnsOf(rows: Row[], rounds?: number): [Row, round: number][] {
  const roundsOf = (row: Row): number => rounds ?? row.rounds ?? 1;
  const byWeight = rows.toSorted((a, b) => +isHeadline(b.name) - +isHeadline(a.name));
  return times(Math.max(...rows.map(roundsOf)), (done) =>
    (done === 0 ? rows : byWeight)
      .filter((row) => roundsOf(row) > done)
      .map((row): [Row, number] => [row, done + 1]),
  ).flat();
}

/** Whether `side` is near the best that some line compares it with, or is unmeasured. */
export function isInContention(side: string, lines: Line[], result: RowResult): boolean {
  const races = lines.filter(({ against, inRow }) => against?.includes(side) && !inRow);
  return races.some(({ against, figure, bestBy = figure }) => {
    const own = medianOf(result, side, bestBy);
    if (own === undefined) return true;
    const best = medianOf(result, rank(result, against!, bestBy)[0]!, bestBy)!;
    return (bestBy === RATE ? own / best : best / own) >= IN_CONTENTION;
  });
}
