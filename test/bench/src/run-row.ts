import { now } from './measure.js';
import type { RowResult } from './report/results.js';
import { formatNumber, medianOf, rank } from './report/verdict.js';
import { RATE, type Figures, type Row } from './rows/row.js';
import { libraryOf } from './sides/catalog.js';
import type { Server } from './trial/server.js';
import { Trial } from './trial/trial.js';

export interface RunOptions {
  sides?: string[];
  rounds?: number;
  scale: number;
  profile?: boolean;
}

/** A peer that reaches less than this share of the best one sits out the later rounds. */
const CONTENTION = 0.7;

export function secondsSince(startedAt: number): string {
  return `${((now() - startedAt) / 1000).toFixed(1)} s`;
}

function stillContending(side: string, row: Row, result: RowResult): boolean {
  if (libraryOf(side) === 'ours') return true;
  return row.lines.some(({ against, figure, bestBy = figure, atLeast, atMost }) => {
    const isRace = figure === RATE || (atLeast ?? atMost) !== undefined;
    if (!isRace || !against?.includes(side)) return false;
    const [best] = rank(result, against, bestBy);
    const share = medianOf(result, side, bestBy)! / medianOf(result, best!, bestBy)!;
    return (bestBy === RATE ? share : 1 / share) >= CONTENTION;
  });
}

function record(result: RowResult, side: string, figures: Figures, keepTimeline: boolean): string {
  const entry = (result.sides[side] ??= { figures: {} });
  const printed: string[] = [];
  for (const [name, value] of Object.entries(figures)) {
    if (typeof value !== 'number') {
      if (keepTimeline) entry.timeline = value.map(([at, calls]) => [Number(at.toFixed(2)), calls]);
    } else if (Number.isFinite(value)) {
      (entry.figures[name] ??= []).push(Number(value.toPrecision(5)));
      printed.push(`${name} ${formatNumber(value)}`);
    }
  }
  return printed.join(', ');
}

/** Runs a row's sides in turn, round after round, so that a drifting machine affects all alike. */
export async function runRow(server: Server, row: Row, options: RunOptions): Promise<RowResult> {
  const result: RowResult = { sides: {} };
  const hasTarget = row.lines.some((line) => (line.atLeast ?? line.atMost) !== undefined);
  let sides = Object.keys(row.runs).filter((side) => options.sides?.includes(side) ?? true);

  for (let round = 1; round <= (options.rounds ?? row.rounds ?? 3); round++) {
    for (const side of sides) {
      const profiled = options.profile && libraryOf(side) === 'ours';
      const profile = profiled ? `${row.name}-${side}` : undefined;
      const trial = new Trial(server, { side, scale: options.scale, profile });
      const startedAt = now();
      const figures = await row.runs[side]!(trial).finally(() => trial.close());
      const printed = record(result, side, figures, row.name === 'snapshot');
      console.log(`  ${round} ${side.padEnd(14)} ${printed} (${secondsSince(startedAt)})`);
    }
    if (hasTarget) sides = sides.filter((side) => stillContending(side, row, result));
  }
  return result;
}
