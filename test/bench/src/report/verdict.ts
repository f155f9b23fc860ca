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
  const values = row?.sides[side]?.figures[figure];
  return values && median(values);
}

/** The measured ones among `sides`, best first. */
export function rank(row: RowResult | undefined, sides: string[], figure: string): string[] {
  const score = (side: string): number => medianOf(row, side, figure)! * (figure === RATE ? -1 : 1);
  return sides
    .filter((side) => medianOf(row, side, figure) !== undefined)
    .sort((a, b) => score(a) - score(b));
}

export function judge(line: Line, rowName: string, results: Results): Verdict {
  const { figure, unit, against, inRow, atLeast, atMost } = line;
  const ours = medianOf(results[rowName], line.side ?? 'ours', figure);
  const baseRow = results[inRow ?? rowName];
  const [best] = rank(baseRow, against ?? [], line.bestBy ?? figure);
  const base = best === undefined ? undefined : medianOf(baseRow, best, figure);
  const ratio = ours === undefined || base === undefined ? undefined : ours / base;

  const [judged, limit] = [against ? ratio : ours, atLeast ?? atMost];
  const verdict = { target: '', ours: '', base: '', ratio: '', outcome: '' };
  if (ours !== undefined) verdict.ours = `${formatNumber(ours)} ${unit}`;
  if (base !== undefined)
    verdict.base = `${best}${inRow ? ` in \`${inRow}\`` : ''}: ${formatNumber(base)}`;
  if (ratio !== undefined) verdict.ratio = `${formatNumber(ratio)}x`;
  if (limit === undefined) return verdict;

  verdict.target = `${atLeast ? '≥' : '≤'} ${formatNumber(limit)}${against ? 'x' : ''}`;
  if (judged !== undefined) {
    verdict.outcome = (atLeast ? judged >= limit : judged <= limit) ? 'met' : 'missed';
  }
  return verdict;
}
