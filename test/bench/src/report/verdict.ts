import { median } from '../measure.js';
import { RATE, type Line } from '../rows/row.js';
import type { Results, RowResult } from './results.js';

/** A line's cells. Those that were not measured, or do not apply, are empty. */
export type Verdict = Record<'target' | 'ours' | 'base' | 'ratio' | 'outcome', string>;

export function formatNumber(value: number): string {
  return value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
}

export function medianOf(
  row: RowResult | undefined,
  side: string,
  figure: string,
): number | undefined {
  const values = row?.sides[side]?.[figure];
  return values && median(values);
}

/** The measured ones among `sides`, best first. */
export function rank(row: RowResult | undefined, sides: string[], figure: string): string[] {
  const score = (side: string): number => medianOf(row, side, figure)! * (figure === RATE ? -1 : 1);
  return sides
    .filter((side) => medianOf(row, side, figure) !== undefined)
    .sort((a, b) => score(a) - score(b));
}

/** Our figure in a line, and the best that it is compared with. */
function compare(line: Line, rowName: string, results: Results) {
  const { figure, against = [], inRow = rowName } = line;
  const ours = medianOf(results[rowName], line.side ?? 'ours', figure) ?? NaN;
  const [best] = rank(results[inRow], against, line.bestBy ?? figure);
  const base = best === undefined ? NaN : medianOf(results[inRow], best, figure)!;
  return { ours, best, base, ratio: ours / base };
}

export function judge(line: Line, rowName: string, results: Results): Verdict {
  const { unit, against, inRow, atLeast, atMost, ofRatioIn, asDifference } = line;
  const { ours, best, base, ratio } = compare(line, rowName, results);
  // Whatever follows from something unmeasured is NaN.
  const known = (value: number, text: string): string => (Number.isNaN(value) ? '' : text);

  const share = ofRatioIn ? compare(line, ofRatioIn, results).ratio : 1;
  const limit = (atLeast ?? atMost ?? NaN) * share;
  const [judged, suffix] = asDifference
    ? [ours - base, ` ${unit} more`]
    : against
      ? [ratio, 'x']
      : [ours, ''];
  const isMet = atLeast ? judged >= limit : judged <= limit;
  return {
    ours: known(ours, `${formatNumber(ours)} ${unit}`),
    base: known(base, `${best}${inRow ? ` in \`${inRow}\`` : ''}: ${formatNumber(base)}`),
    ratio: known(ratio, `${formatNumber(ratio)}x`),
    target: known(limit, `${atLeast ? '≥' : '≤'} ${formatNumber(limit)}${suffix}`),
    outcome: known(judged + limit, isMet ? 'met' : 'missed'),
  };
}
