// Which runs can be left out because they would not change a figure that is shown.
import type { RowResult } from './report/results.js';
import { medianOf, rank } from './report/verdict.js';
import { RATE, type Line } from './rows/row.js';

/** A peer that reaches less than this share of the best one sits out the later rounds. */
export const IN_CONTENTION = 0.7;
/** A peer that reached less than this share of the best one in the saved results is not run. */
export const WORTH_RUNNING = 0.5;
/** Rounds agree if a side's highest figure is at most this many times its lowest. */
const AGREEMENT = { twoRounds: 1.05, moreRounds: 1.1 };

/** Whether `side` reaches `share` of the best that some line compares it with, or is unmeasured. */
export function isNearBest(side: string, lines: Line[], result: RowResult, share: number): boolean {
  const races = lines.filter(({ against, inRow }) => against?.includes(side) && !inRow);
  return (
    races.length === 0 ||
    races.some(({ against, figure, bestBy = figure }) => {
      const own = medianOf(result, side, bestBy);
      if (own === undefined) return true;
      const best = medianOf(result, rank(result, against!, bestBy)[0]!, bestBy)!;
      return bestBy === RATE ? own >= best * share : best >= own * share;
    })
  );
}

/** Whether the rounds of `sides` agree on each figure of the lines. It does not look at targets. */
export function roundsAgree(sides: string[], lines: Line[], result: RowResult): boolean {
  return lines.every(({ figure, side = 'ours', against = [] }) =>
    sides
      .filter((each) => each === side || against.includes(each))
      .every((each) => {
        const values = result.sides[each]?.figures[figure] ?? [];
        const spread = values.length > 2 ? AGREEMENT.moreRounds : AGREEMENT.twoRounds;
        return values.length > 1 && Math.max(...values) <= Math.min(...values) * spread;
      }),
  );
}
